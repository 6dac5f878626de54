# The vendor backend "rocblas". It loads rocBLAS at run time, so it is built without any of ROCm.

ROCBLAS_PLUGIN := $(PLUGINS)/vendor/hip-rocblas.so
VENDOR_hip += $(ROCBLAS_PLUGIN)
$(ROCBLAS_PLUGIN): $(call objects,kernels/hip/rocblas/rocblas.c)
	$(link_plugin) -ldl
