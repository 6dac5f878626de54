# The backend "cuda", and the vendor backend "nvidia" in a piece for each library.

TENSOR_CORE_PLUGIN := $(PLUGINS)/cuda-cuda
NVIDIA_PLUGIN := $(PLUGINS)/vendor/cuda-nvidia

ifneq ($(NO_NVCC),)
PARTS_cuda += $(TENSOR_CORE_PLUGIN).absent
VENDOR_cuda += $(NVIDIA_PLUGIN).absent
$(TENSOR_CORE_PLUGIN).absent $(NVIDIA_PLUGIN).absent: WHY = $(NO_NVCC)
else

PARTS_cuda += $(TENSOR_CORE_PLUGIN).so
TENSOR_CORE_OBJECTS := $(call cuda_objects,$(filter-out kernels/cuda/vendor/%,$(wildcard kernels/cuda/*.cu kernels/cuda/*/*.cu)))
$(TENSOR_CORE_PLUGIN).so: $(TENSOR_CORE_OBJECTS)
	$(link_cuda_plugin)

# wgmma exists only in the target sm_90a, which takes the place of sm_90. A build for no card in particular has it too.
ifneq ($(filter 90,$(or $(CUDA_NAMED),90)),)
$(TENSOR_CORE_OBJECTS): CUDA_TARGET_FLAGS := \
	$(filter-out %=sm_90 %=sm_90a,$(CUDA_TARGET_FLAGS)) -gencode=arch=compute_90a,code=sm_90a
endif

# $(call nvidia_header,HOMES,NAME) and $(call nvidia_library,HOMES,NAME) give the first such file, or nothing. Python's
# packages have no unversioned link, so a library goes by its versioned name.
nvidia_header = $(firstword $(wildcard $(foreach home,$(1),$(home)/include/$(2) $(home)/include/*-linux-gnu/$(2))))
nvidia_library = $(firstword $(wildcard $(foreach home,$(1),$(foreach folder,lib64 lib lib/*-linux-gnu, \
	$(home)/$(folder)/lib$(2).so.[0-9] $(home)/$(folder)/lib$(2).so.[0-9][0-9]))))
link_nvidia_library = -L$(dir $(1)) -l:$(notdir $(1)) -Xlinker=-rpath=$(abspath $(dir $(1)))
nvidia_objects = $(call cuda_objects,$(addprefix kernels/cuda/vendor/,$(1)))

# A folder with another release of the toolkit is passed over: its runtime would take the place of this nvcc's own.
# conda keeps a toolkit's headers under targets/.
unless_other_toolkit = $(if $(filter-out $(CUDA_RELEASE),$(call cuda_release,$(1)/bin/nvcc)),,$(1))
NVCC_HOME := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
NVIDIA_HOMES := $(NVCC_HOME) $(wildcard $(NVCC_HOME)/targets/$(shell uname -m)-linux) \
	$(foreach home,$(CUDA_HOME) /usr/local/cuda,$(call unless_other_toolkit,$(home))) /usr

CUBLAS_HEADER := $(call nvidia_header,$(NVIDIA_HOMES),cublasLt.h)
CUBLAS_LIBRARY := $(call nvidia_library,$(NVIDIA_HOMES),cublasLt)
VENDOR_cuda += $(NVIDIA_PLUGIN)-cublas.$(if $(and $(CUBLAS_HEADER),$(CUBLAS_LIBRARY)),so,absent)
$(NVIDIA_PLUGIN)-cublas.absent: WHY = cuBLAS was not found beside nvcc: install that toolkit with libcublas-dev
CUBLAS_OBJECTS := $(call nvidia_objects,cublas.cu cublas_scales.cu)
$(CUBLAS_OBJECTS): PART_FLAGS = -I$(dir $(CUBLAS_HEADER))
$(NVIDIA_PLUGIN)-cublas.so: $(CUBLAS_OBJECTS) $(call nvidia_objects,search.cu)
	$(link_cuda_plugin) $(call link_nvidia_library,$(CUBLAS_LIBRARY))

# The copy that comes with PyTorch serves where the system has none. Only version 9 and later have cudnn_graph.h.
PYTHON_CUDNN = $(shell python3 -c 'import nvidia.cudnn; print(*nvidia.cudnn.__path__)' 2>/dev/null)
CUDNN_HOMES := $(or $(CUDNN_HOME), \
	$(if $(call nvidia_header,$(NVIDIA_HOMES),cudnn_graph.h),$(NVIDIA_HOMES),$(PYTHON_CUDNN)))
CUDNN_HEADER := $(call nvidia_header,$(CUDNN_HOMES),cudnn_graph.h)
CUDNN_LIBRARY := $(call nvidia_library,$(CUDNN_HOMES),cudnn)
CUDNN_OBJECTS := $(call nvidia_objects,$(notdir $(wildcard kernels/cuda/vendor/cudnn*.cu)))
VENDOR_cuda += $(NVIDIA_PLUGIN)-cudnn.$(if $(and $(CUDNN_HEADER),$(CUDNN_LIBRARY)),so,absent)
$(NVIDIA_PLUGIN)-cudnn.absent: WHY = cuDNN 9 was not found: install it, or set CUDNN_HOME to the folder above its lib
$(CUDNN_OBJECTS): PART_FLAGS = -I$(dir $(CUDNN_HEADER))
$(NVIDIA_PLUGIN)-cudnn.so: $(CUDNN_OBJECTS) $(call nvidia_objects,search.cu)
	$(link_cuda_plugin) $(call link_nvidia_library,$(CUDNN_LIBRARY))

CUB_HEADER := $(call nvidia_header,$(NVIDIA_HOMES),cccl/cub/cub.cuh)$(call nvidia_header,$(NVIDIA_HOMES),cub/cub.cuh)
VENDOR_cuda += $(NVIDIA_PLUGIN)-cub.$(if $(CUB_HEADER),so,absent)
$(NVIDIA_PLUGIN)-cub.absent: WHY = CUB was not found beside nvcc: install the cuda-cccl package of that toolkit
$(NVIDIA_PLUGIN)-cub.so: $(call nvidia_objects,cub.cu cub_scan.cu)
	$(link_cuda_plugin)

endif
