# Builds the stand-in driver in the current folder. mod.rs runs this under target/.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH = $(HERE)
FLAGS = -std=c++17 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -Wall -Wno-unknown-pragmas
# memory.cpp answers the first sanitizer's calls, and the others need no library.
CHECKED = -fsanitize=thread,alignment,bounds,shift,integer-divide-by-zero -fsanitize-undefined-trap-on-error
KERNELS = $(wildcard $(HERE)../../kernels/*.cu $(HERE)../../kernels/*.cuh) device.h emulator.h Makefile

all: libcuda.so faults

libcuda.so: sm700.o sm800.o driver.o threads.o memory.o
	$(CXX) -shared -Wl,-soname,libcuda.so,-z,defs -o $@ $^

faults: faults.o threads.o memory.o
	$(CXX) -o $@ $^

sm%.o: kernels.cpp $(KERNELS)
	$(CXX) $(FLAGS) $(CHECKED) -D__CUDA_ARCH__=$* -c -o $@ $<

faults.o: faults.cpp $(KERNELS)
	$(CXX) $(FLAGS) $(CHECKED) -D__CUDA_ARCH__=700 -c -o $@ $<

%.o: %.cpp emulator.h Makefile
	$(CXX) $(FLAGS) -c -o $@ $<
