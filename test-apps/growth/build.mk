APPS += growth/shapes growth/out_of_memory

$(OBJ)/growth/%.o: FLAGS += -I$(CURDIR)/../include -fno-optimize-sibling-calls
$(call linked,growth/shapes): $(OBJ)/common/kernel.o
