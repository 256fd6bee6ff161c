/* Built several times, with equal return addresses. FRAME_BYTES changes the unwind rule there. */
#define TEXT_OF(value) #value
#define TEXT(value) TEXT_OF(value)

/* void call_back(void (*callback)(void)) */
__asm__(".text; .globl call_back; .type call_back, @function; call_back: .cfi_startproc\n"
        "sub $" TEXT(FRAME_BYTES) ", %rsp; .cfi_adjust_cfa_offset " TEXT(FRAME_BYTES) "\n"
        "call *%rdi\n"
        "add $" TEXT(FRAME_BYTES) ", %rsp; .cfi_def_cfa_offset 8\n"
        "ret; .cfi_endproc; .size call_back, . - call_back");
