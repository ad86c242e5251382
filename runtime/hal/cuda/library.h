/* NVIDIA's driver library, found at run time, so that building Hexir needs no CUDA toolkit. */
#ifndef HX_HAL_CUDA_LIBRARY_H
#define HX_HAL_CUDA_LIBRARY_H

#include "base/error.h"
#include "hal/cuda/symbols.h"

typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUpointer_attribute,
    CUjit_option, CUstreamCaptureMode, CUstreamCaptureStatus, CUmemorytype;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUsurfObject;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUarray_st *CUarray;
typedef HX_CUDA_ARRAY3D_DESCRIPTOR CUDA_ARRAY3D_DESCRIPTOR;
typedef HX_CUDA_RESOURCE_DESC CUDA_RESOURCE_DESC;
typedef HX_CUDA_MEMCPY3D CUDA_MEMCPY3D;
typedef HX_CUDA_KERNEL_NODE_PARAMS_v1 CUDA_KERNEL_NODE_PARAMS_v1;

#define HX_CUDA_ENUMERATOR(name, value) name = (value),
enum { HX_CUDA_CONSTANTS(HX_CUDA_ENUMERATOR) };

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HX_CUDA_FIELD(name, suffix, version, parameters) CUresult(*name) parameters;
typedef struct {
  HX_CUDA_FUNCTIONS(HX_CUDA_FIELD)
} hx_cuda_functions;

/* Filled by the first hx_cuda_start, and constant from then on. */
extern hx_cuda_functions hx_cuda;

/* Loads and initialises the driver once. Fails in a child that was forked after that. */
hexir_status hx_cuda_start(hexir_error *error);

/* Such as "CUDA_ERROR_OUT_OF_MEMORY". Never NULL. */
const char *hx_cuda_error_name(CUresult result);

/* What to do about a failure of the installation or the process; NULL for any other. */
const char *hx_cuda_advice(CUresult result);

#endif
