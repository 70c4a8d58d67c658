# Builds the stand-in driver into $(OUT). The tests run this; docs/gpu.md shows how to use it by hand.
OUT ?= ../../target/tmp/emulator
FLAGS = -std=c++17 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -fcf-protection=none -Wall -Wno-unknown-pragmas
# memory.cpp answers the first sanitizer's calls, and the others need no library.
CHECKED = -fsanitize=thread,alignment,bounds,shift,integer-divide-by-zero -fsanitize-undefined-trap-on-error
KERNELS = $(wildcard ../../kernels/*.cu ../../kernels/*.cuh) device.h emulator.h Makefile
RUNTIME = $(OUT)/threads.o $(OUT)/memory.o

all: $(OUT)/libcuda.so $(OUT)/faults

$(OUT)/libcuda.so: $(OUT)/sm700.o $(OUT)/sm800.o $(OUT)/driver.o $(RUNTIME)
	$(CXX) -shared -Wl,-soname,libcuda.so,-z,defs -o $@ $^

$(OUT)/faults: $(OUT)/faults.o $(RUNTIME)
	$(CXX) -o $@ $^

$(OUT)/sm%.o: kernels.cpp $(KERNELS) | $(OUT)
	$(CXX) $(FLAGS) $(CHECKED) -D__CUDA_ARCH__=$* -c -o $@ $<

$(OUT)/faults.o: faults.cpp $(KERNELS) | $(OUT)
	$(CXX) $(FLAGS) $(CHECKED) -D__CUDA_ARCH__=700 -c -o $@ $<

$(OUT)/%.o: %.cpp emulator.h Makefile | $(OUT)
	$(CXX) $(FLAGS) -c -o $@ $<

$(OUT):
	mkdir -p $@
