APPS += growth/shapes growth/out_of_memory
