// Builds a loadable AMDGPU code object (version 4, no kernels) without a device compiler.
#pragma once
#include <elf.h>

#include <cstddef>
#include <map>
#include <string>

#include "common/app.h"

struct CodeObject {
  Elf64_Ehdr header;
  Elf64_Phdr segments[2];
  Elf64_Nhdr note;
  char owner[8];
  char metadata[36];
  char names[32];
  Elf64_Sym symbols[1];
  Elf64_Shdr sections[4];
};

// `arch` is a device's gcnArchName, such as "gfx90a:sramecc+:xnack-".
inline CodeObject empty_code_object(const std::string& arch) {
  // The low byte is the processor; 0x100 is "any xnack" and 0x400 is "any sramecc".
  static const std::map<std::string, Elf64_Word> flags = {
      {"gfx900", 0x12c}, {"gfx906", 0x52f},  {"gfx908", 0x530},  {"gfx90a", 0x53f},
      {"gfx942", 0x54c}, {"gfx1030", 0x036}, {"gfx1100", 0x041},
  };
  auto known = flags.find(arch.substr(0, arch.find(':')));
  MUST(known == flags.end());

  CodeObject o{};
  o.header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, 64, 2},
              ET_DYN, EM_AMDGPU, EV_CURRENT, 0, offsetof(CodeObject, segments), offsetof(CodeObject, sections),
              known->second, sizeof(Elf64_Ehdr), sizeof(Elf64_Phdr), 2, sizeof(Elf64_Shdr), 4, 2};
  constexpr size_t note = offsetof(CodeObject, note), names = offsetof(CodeObject, names);
  constexpr size_t symbols = offsetof(CodeObject, symbols), loaded = offsetof(CodeObject, sections);
  o.segments[0] = {PT_LOAD, PF_R, 0, 0, 0, loaded, loaded, 4096};
  o.segments[1] = {PT_NOTE, PF_R, note, note, note, names - note, names - note, 4};
  // MessagePack for {"amdhsa.kernels": [], "amdhsa.version": [1, 1]}.
  const char metadata[] = "\x82\xae" "amdhsa.kernels" "\x90\xae" "amdhsa.version" "\x92\x01\x01";
  o.note = {sizeof "AMDGPU", sizeof metadata - 1, 32};
  std::strcpy(o.owner, "AMDGPU");
  std::memcpy(o.metadata, metadata, sizeof metadata);
  std::memcpy(o.names, "\0.note\0.strtab\0.symtab", 23);
  o.sections[1] = {1, SHT_NOTE, SHF_ALLOC, note, note, names - note, 0, 0, 4, 0};
  o.sections[2] = {7, SHT_STRTAB, 0, 0, names, sizeof o.names, 0, 0, 1, 0};
  o.sections[3] = {15, SHT_SYMTAB, 0, 0, symbols, sizeof o.symbols, 2, 1, 8, sizeof(Elf64_Sym)};
  return o;
}
