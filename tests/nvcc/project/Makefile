NVCC ?= nvcc
LIBRARY_NVCC ?= $(NVCC)
FLAGS ?=

app: main.o library.o
	$(NVCC) $(FLAGS) $^ -o $@

main.o: main.cu
	$(NVCC) $(FLAGS) -dc -MD $< -o $@

library.o: library.cu
	$(LIBRARY_NVCC) $(FLAGS) -dc -MD $< -o $@

-include main.d library.d
