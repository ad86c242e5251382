/* Written by scripts/declare_vulkan.py, from Khronos's registry. It suits 64-bit machines. */
#ifndef HX_HAL_VULKAN_API_H
#define HX_HAL_VULKAN_API_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
typedef void (*PFN_vkVoidFunction)(void);
typedef int32_t VkResult;
typedef uint32_t VkStructureType;
typedef uint32_t VkFlags;
typedef VkFlags VkInstanceCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; const char* pApplicationName; uint32_t
  applicationVersion; const char* pEngineName; uint32_t engineVersion; uint32_t apiVersion; }
  VkApplicationInfo;
typedef struct { VkStructureType sType; const void* pNext; VkInstanceCreateFlags flags; const
  VkApplicationInfo* pApplicationInfo; uint32_t enabledLayerCount; const char* const*
  ppEnabledLayerNames; uint32_t enabledExtensionCount; const char* const* ppEnabledExtensionNames; }
  VkInstanceCreateInfo;
typedef struct VkAllocationCallbacks VkAllocationCallbacks;
typedef struct VkInstance_T *VkInstance;
typedef VkResult (*PFN_vkCreateInstance)(const VkInstanceCreateInfo* pCreateInfo, const
  VkAllocationCallbacks* pAllocator, VkInstance* pInstance);
typedef PFN_vkVoidFunction (*PFN_vkGetInstanceProcAddr)(VkInstance instance, const char* pName);
#define VK_ACCESS_HOST_READ_BIT 0x2000
#define VK_ACCESS_SHADER_READ_BIT 0x20
#define VK_ACCESS_SHADER_WRITE_BIT 0x40
#define VK_ACCESS_TRANSFER_READ_BIT 0x800
#define VK_ACCESS_TRANSFER_WRITE_BIT 0x1000
#define VK_BUFFER_USAGE_STORAGE_BUFFER_BIT 0x20
#define VK_BUFFER_USAGE_TRANSFER_DST_BIT 0x2
#define VK_BUFFER_USAGE_TRANSFER_SRC_BIT 0x1
#define VK_COMMAND_BUFFER_LEVEL_PRIMARY 0
#define VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT 0x1
#define VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT 0x4
#define VK_DESCRIPTOR_TYPE_STORAGE_BUFFER 7
#define VK_DESCRIPTOR_TYPE_STORAGE_IMAGE 3
#define VK_ERROR_DEVICE_LOST (-4)
#define VK_ERROR_OUT_OF_DEVICE_MEMORY (-2)
#define VK_ERROR_OUT_OF_HOST_MEMORY (-1)
#define VK_FORMAT_R16G16B16A16_UINT 95
#define VK_FORMAT_R32G32B32A32_UINT 107
#define VK_FORMAT_R8G8B8A8_UINT 41
#define VK_IMAGE_ASPECT_COLOR_BIT 0x1
#define VK_IMAGE_LAYOUT_GENERAL 1
#define VK_IMAGE_LAYOUT_UNDEFINED 0
#define VK_IMAGE_TILING_OPTIMAL 0
#define VK_IMAGE_TYPE_2D 1
#define VK_IMAGE_USAGE_STORAGE_BIT 0x8
#define VK_IMAGE_USAGE_TRANSFER_DST_BIT 0x2
#define VK_IMAGE_USAGE_TRANSFER_SRC_BIT 0x1
#define VK_IMAGE_VIEW_TYPE_2D 1
#define VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT 0x1
#define VK_MEMORY_PROPERTY_HOST_CACHED_BIT 0x8
#define VK_MEMORY_PROPERTY_HOST_COHERENT_BIT 0x4
#define VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT 0x2
#define VK_PHYSICAL_DEVICE_TYPE_CPU 4
#define VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU 2
#define VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU 1
#define VK_PIPELINE_BIND_POINT_COMPUTE 1
#define VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT 0x2
#define VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT 0x800
#define VK_PIPELINE_STAGE_HOST_BIT 0x4000
#define VK_PIPELINE_STAGE_TRANSFER_BIT 0x1000
#define VK_QUEUE_COMPUTE_BIT 0x2
#define VK_QUEUE_FAMILY_IGNORED (~0U)
#define VK_QUEUE_GRAPHICS_BIT 0x1
#define VK_SAMPLE_COUNT_1_BIT 0x1
#define VK_SEMAPHORE_TYPE_TIMELINE 1
#define VK_SHADER_STAGE_COMPUTE_BIT 0x20
#define VK_STRUCTURE_TYPE_APPLICATION_INFO 0
#define VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO 12
#define VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO 40
#define VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO 42
#define VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO 39
#define VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO 29
#define VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO 33
#define VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO 34
#define VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO 32
#define VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO 3
#define VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO 2
#define VK_STRUCTURE_TYPE_FENCE_CREATE_INFO 8
#define VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO 14
#define VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER 45
#define VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO 15
#define VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO 1
#define VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO 5
#define VK_STRUCTURE_TYPE_MEMORY_BARRIER 46
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2 1000059000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES 1000197000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES 1000168000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT 1000237000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2 1000059006
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2 1000059001
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES 1000094000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES 1000225002
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES 49
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES 51
#define VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO 17
#define VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO 30
#define VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO 18
#define VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO 9
#define VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO 1000207002
#define VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO 16
#define VK_STRUCTURE_TYPE_SUBMIT_INFO 4
#define VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO 1000207003
#define VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET 35
#define VK_SUBGROUP_FEATURE_ARITHMETIC_BIT 0x4
#define VK_SUBGROUP_FEATURE_BALLOT_BIT 0x8
#define VK_SUBGROUP_FEATURE_BASIC_BIT 0x1
#define VK_SUBGROUP_FEATURE_CLUSTERED_BIT 0x40
#define VK_SUBGROUP_FEATURE_SHUFFLE_BIT 0x10
#define VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT 0x20
#define VK_SUBGROUP_FEATURE_VOTE_BIT 0x2
#define VK_SUCCESS 0
typedef VkFlags VkAccessFlags;
typedef struct VkBuffer_T *VkBuffer;
typedef uint64_t VkDeviceSize;
typedef struct { VkDeviceSize srcOffset; VkDeviceSize dstOffset; VkDeviceSize size; } VkBufferCopy;
typedef VkFlags VkBufferCreateFlags;
typedef VkFlags VkBufferUsageFlags;
typedef uint32_t VkSharingMode;
typedef struct { VkStructureType sType; const void* pNext; VkBufferCreateFlags flags; VkDeviceSize
  size; VkBufferUsageFlags usage; VkSharingMode sharingMode; uint32_t queueFamilyIndexCount; const
  uint32_t* pQueueFamilyIndices; } VkBufferCreateInfo;
typedef VkFlags VkImageAspectFlags;
typedef struct { VkImageAspectFlags aspectMask; uint32_t mipLevel; uint32_t baseArrayLayer; uint32_t
  layerCount; } VkImageSubresourceLayers;
typedef struct { int32_t x; int32_t y; int32_t z; } VkOffset3D;
typedef struct { uint32_t width; uint32_t height; uint32_t depth; } VkExtent3D;
typedef struct { VkDeviceSize bufferOffset; uint32_t bufferRowLength; uint32_t bufferImageHeight;
  VkImageSubresourceLayers imageSubresource; VkOffset3D imageOffset; VkExtent3D imageExtent; }
  VkBufferImageCopy;
typedef struct VkCommandBuffer_T *VkCommandBuffer;
typedef struct VkCommandPool_T *VkCommandPool;
typedef uint32_t VkCommandBufferLevel;
typedef struct { VkStructureType sType; const void* pNext; VkCommandPool commandPool;
  VkCommandBufferLevel level; uint32_t commandBufferCount; } VkCommandBufferAllocateInfo;
typedef VkFlags VkCommandBufferUsageFlags;
typedef struct VkRenderPass_T *VkRenderPass;
typedef struct VkFramebuffer_T *VkFramebuffer;
typedef uint32_t VkBool32;
typedef VkFlags VkQueryControlFlags;
typedef VkFlags VkQueryPipelineStatisticFlags;
typedef struct { VkStructureType sType; const void* pNext; VkRenderPass renderPass; uint32_t
  subpass; VkFramebuffer framebuffer; VkBool32 occlusionQueryEnable; VkQueryControlFlags queryFlags;
  VkQueryPipelineStatisticFlags pipelineStatistics; } VkCommandBufferInheritanceInfo;
typedef struct { VkStructureType sType; const void* pNext; VkCommandBufferUsageFlags flags; const
  VkCommandBufferInheritanceInfo* pInheritanceInfo; } VkCommandBufferBeginInfo;
typedef VkFlags VkCommandPoolCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkCommandPoolCreateFlags flags; uint32_t
  queueFamilyIndex; } VkCommandPoolCreateInfo;
typedef VkFlags VkPipelineCreateFlags;
typedef VkFlags VkPipelineShaderStageCreateFlags;
typedef uint32_t VkShaderStageFlagBits;
typedef struct VkShaderModule_T *VkShaderModule;
typedef struct VkSpecializationInfo VkSpecializationInfo;
typedef struct { VkStructureType sType; const void* pNext; VkPipelineShaderStageCreateFlags flags;
  VkShaderStageFlagBits stage; VkShaderModule module; const char* pName; const VkSpecializationInfo*
  pSpecializationInfo; } VkPipelineShaderStageCreateInfo;
typedef struct VkPipelineLayout_T *VkPipelineLayout;
typedef struct VkPipeline_T *VkPipeline;
typedef struct { VkStructureType sType; const void* pNext; VkPipelineCreateFlags flags;
  VkPipelineShaderStageCreateInfo stage; VkPipelineLayout layout; VkPipeline basePipelineHandle;
  int32_t basePipelineIndex; } VkComputePipelineCreateInfo;
typedef struct { VkBuffer buffer; VkDeviceSize offset; VkDeviceSize range; } VkDescriptorBufferInfo;
typedef struct VkSampler_T *VkSampler;
typedef struct VkImageView_T *VkImageView;
typedef uint32_t VkImageLayout;
typedef struct { VkSampler sampler; VkImageView imageView; VkImageLayout imageLayout; }
  VkDescriptorImageInfo;
typedef struct VkDescriptorPool_T *VkDescriptorPool;
typedef VkFlags VkDescriptorPoolCreateFlags;
typedef uint32_t VkDescriptorType;
typedef struct { VkDescriptorType type; uint32_t descriptorCount; } VkDescriptorPoolSize;
typedef struct { VkStructureType sType; const void* pNext; VkDescriptorPoolCreateFlags flags;
  uint32_t maxSets; uint32_t poolSizeCount; const VkDescriptorPoolSize* pPoolSizes; }
  VkDescriptorPoolCreateInfo;
typedef struct VkDescriptorSet_T *VkDescriptorSet;
typedef struct VkDescriptorSetLayout_T *VkDescriptorSetLayout;
typedef struct { VkStructureType sType; const void* pNext; VkDescriptorPool descriptorPool; uint32_t
  descriptorSetCount; const VkDescriptorSetLayout* pSetLayouts; } VkDescriptorSetAllocateInfo;
typedef VkFlags VkShaderStageFlags;
typedef struct { uint32_t binding; VkDescriptorType descriptorType; uint32_t descriptorCount;
  VkShaderStageFlags stageFlags; const VkSampler* pImmutableSamplers; }
  VkDescriptorSetLayoutBinding;
typedef VkFlags VkDescriptorSetLayoutCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkDescriptorSetLayoutCreateFlags flags;
  uint32_t bindingCount; const VkDescriptorSetLayoutBinding* pBindings; }
  VkDescriptorSetLayoutCreateInfo;
typedef struct VkDevice_T *VkDevice;
typedef VkFlags VkDeviceCreateFlags;
typedef VkFlags VkDeviceQueueCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkDeviceQueueCreateFlags flags; uint32_t
  queueFamilyIndex; uint32_t queueCount; const float* pQueuePriorities; } VkDeviceQueueCreateInfo;
typedef struct { VkBool32 robustBufferAccess; VkBool32 fullDrawIndexUint32; VkBool32 imageCubeArray;
  VkBool32 independentBlend; VkBool32 geometryShader; VkBool32 tessellationShader; VkBool32
  sampleRateShading; VkBool32 dualSrcBlend; VkBool32 logicOp; VkBool32 multiDrawIndirect; VkBool32
  drawIndirectFirstInstance; VkBool32 depthClamp; VkBool32 depthBiasClamp; VkBool32
  fillModeNonSolid; VkBool32 depthBounds; VkBool32 wideLines; VkBool32 largePoints; VkBool32
  alphaToOne; VkBool32 multiViewport; VkBool32 samplerAnisotropy; VkBool32 textureCompressionETC2;
  VkBool32 textureCompressionASTC_LDR; VkBool32 textureCompressionBC; VkBool32
  occlusionQueryPrecise; VkBool32 pipelineStatisticsQuery; VkBool32 vertexPipelineStoresAndAtomics;
  VkBool32 fragmentStoresAndAtomics; VkBool32 shaderTessellationAndGeometryPointSize; VkBool32
  shaderImageGatherExtended; VkBool32 shaderStorageImageExtendedFormats; VkBool32
  shaderStorageImageMultisample; VkBool32 shaderStorageImageReadWithoutFormat; VkBool32
  shaderStorageImageWriteWithoutFormat; VkBool32 shaderUniformBufferArrayDynamicIndexing; VkBool32
  shaderSampledImageArrayDynamicIndexing; VkBool32 shaderStorageBufferArrayDynamicIndexing; VkBool32
  shaderStorageImageArrayDynamicIndexing; VkBool32 shaderClipDistance; VkBool32 shaderCullDistance;
  VkBool32 shaderFloat64; VkBool32 shaderInt64; VkBool32 shaderInt16; VkBool32
  shaderResourceResidency; VkBool32 shaderResourceMinLod; VkBool32 sparseBinding; VkBool32
  sparseResidencyBuffer; VkBool32 sparseResidencyImage2D; VkBool32 sparseResidencyImage3D; VkBool32
  sparseResidency2Samples; VkBool32 sparseResidency4Samples; VkBool32 sparseResidency8Samples;
  VkBool32 sparseResidency16Samples; VkBool32 sparseResidencyAliased; VkBool32
  variableMultisampleRate; VkBool32 inheritedQueries; } VkPhysicalDeviceFeatures;
typedef struct { VkStructureType sType; const void* pNext; VkDeviceCreateFlags flags; uint32_t
  queueCreateInfoCount; const VkDeviceQueueCreateInfo* pQueueCreateInfos; uint32_t
  enabledLayerCount; const char* const* ppEnabledLayerNames; uint32_t enabledExtensionCount; const
  char* const* ppEnabledExtensionNames; const VkPhysicalDeviceFeatures* pEnabledFeatures; }
  VkDeviceCreateInfo;
typedef struct VkDeviceMemory_T *VkDeviceMemory;
#define VK_MAX_EXTENSION_NAME_SIZE 256
typedef struct { char extensionName[VK_MAX_EXTENSION_NAME_SIZE]; uint32_t specVersion; }
  VkExtensionProperties;
typedef struct VkFence_T *VkFence;
typedef VkFlags VkFenceCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkFenceCreateFlags flags; }
  VkFenceCreateInfo;
typedef uint32_t VkFormat;
typedef struct VkImage_T *VkImage;
typedef struct { VkImageSubresourceLayers srcSubresource; VkOffset3D srcOffset;
  VkImageSubresourceLayers dstSubresource; VkOffset3D dstOffset; VkExtent3D extent; } VkImageCopy;
typedef VkFlags VkImageCreateFlags;
typedef uint32_t VkImageType;
typedef uint32_t VkSampleCountFlagBits;
typedef uint32_t VkImageTiling;
typedef VkFlags VkImageUsageFlags;
typedef struct { VkStructureType sType; const void* pNext; VkImageCreateFlags flags; VkImageType
  imageType; VkFormat format; VkExtent3D extent; uint32_t mipLevels; uint32_t arrayLayers;
  VkSampleCountFlagBits samples; VkImageTiling tiling; VkImageUsageFlags usage; VkSharingMode
  sharingMode; uint32_t queueFamilyIndexCount; const uint32_t* pQueueFamilyIndices; VkImageLayout
  initialLayout; } VkImageCreateInfo;
typedef struct { VkImageAspectFlags aspectMask; uint32_t baseMipLevel; uint32_t levelCount; uint32_t
  baseArrayLayer; uint32_t layerCount; } VkImageSubresourceRange;
typedef struct { VkStructureType sType; const void* pNext; VkAccessFlags srcAccessMask;
  VkAccessFlags dstAccessMask; VkImageLayout oldLayout; VkImageLayout newLayout; uint32_t
  srcQueueFamilyIndex; uint32_t dstQueueFamilyIndex; VkImage image; VkImageSubresourceRange
  subresourceRange; } VkImageMemoryBarrier;
typedef VkFlags VkImageViewCreateFlags;
typedef uint32_t VkImageViewType;
typedef uint32_t VkComponentSwizzle;
typedef struct { VkComponentSwizzle r; VkComponentSwizzle g; VkComponentSwizzle b;
  VkComponentSwizzle a; } VkComponentMapping;
typedef struct { VkStructureType sType; const void* pNext; VkImageViewCreateFlags flags; VkImage
  image; VkImageViewType viewType; VkFormat format; VkComponentMapping components;
  VkImageSubresourceRange subresourceRange; } VkImageViewCreateInfo;
typedef struct { VkStructureType sType; const void* pNext; VkDeviceSize allocationSize; uint32_t
  memoryTypeIndex; } VkMemoryAllocateInfo;
typedef struct { VkStructureType sType; const void* pNext; VkAccessFlags srcAccessMask;
  VkAccessFlags dstAccessMask; } VkMemoryBarrier;
typedef struct { VkDeviceSize size; VkDeviceSize alignment; uint32_t memoryTypeBits; }
  VkMemoryRequirements;
typedef struct VkPhysicalDevice_T *VkPhysicalDevice;
typedef struct { VkStructureType sType; void* pNext; VkPhysicalDeviceFeatures features; }
  VkPhysicalDeviceFeatures2;
typedef uint32_t VkShaderFloatControlsIndependence;
typedef struct { VkStructureType sType; void* pNext; VkShaderFloatControlsIndependence
  denormBehaviorIndependence; VkShaderFloatControlsIndependence roundingModeIndependence; VkBool32
  shaderSignedZeroInfNanPreserveFloat16; VkBool32 shaderSignedZeroInfNanPreserveFloat32; VkBool32
  shaderSignedZeroInfNanPreserveFloat64; VkBool32 shaderDenormPreserveFloat16; VkBool32
  shaderDenormPreserveFloat32; VkBool32 shaderDenormPreserveFloat64; VkBool32
  shaderDenormFlushToZeroFloat16; VkBool32 shaderDenormFlushToZeroFloat32; VkBool32
  shaderDenormFlushToZeroFloat64; VkBool32 shaderRoundingModeRTEFloat16; VkBool32
  shaderRoundingModeRTEFloat32; VkBool32 shaderRoundingModeRTEFloat64; VkBool32
  shaderRoundingModeRTZFloat16; VkBool32 shaderRoundingModeRTZFloat32; VkBool32
  shaderRoundingModeRTZFloat64; } VkPhysicalDeviceFloatControlsProperties;
typedef VkFlags VkSampleCountFlags;
typedef struct { uint32_t maxImageDimension1D; uint32_t maxImageDimension2D; uint32_t
  maxImageDimension3D; uint32_t maxImageDimensionCube; uint32_t maxImageArrayLayers; uint32_t
  maxTexelBufferElements; uint32_t maxUniformBufferRange; uint32_t maxStorageBufferRange; uint32_t
  maxPushConstantsSize; uint32_t maxMemoryAllocationCount; uint32_t maxSamplerAllocationCount;
  VkDeviceSize bufferImageGranularity; VkDeviceSize sparseAddressSpaceSize; uint32_t
  maxBoundDescriptorSets; uint32_t maxPerStageDescriptorSamplers; uint32_t
  maxPerStageDescriptorUniformBuffers; uint32_t maxPerStageDescriptorStorageBuffers; uint32_t
  maxPerStageDescriptorSampledImages; uint32_t maxPerStageDescriptorStorageImages; uint32_t
  maxPerStageDescriptorInputAttachments; uint32_t maxPerStageResources; uint32_t
  maxDescriptorSetSamplers; uint32_t maxDescriptorSetUniformBuffers; uint32_t
  maxDescriptorSetUniformBuffersDynamic; uint32_t maxDescriptorSetStorageBuffers; uint32_t
  maxDescriptorSetStorageBuffersDynamic; uint32_t maxDescriptorSetSampledImages; uint32_t
  maxDescriptorSetStorageImages; uint32_t maxDescriptorSetInputAttachments; uint32_t
  maxVertexInputAttributes; uint32_t maxVertexInputBindings; uint32_t maxVertexInputAttributeOffset;
  uint32_t maxVertexInputBindingStride; uint32_t maxVertexOutputComponents; uint32_t
  maxTessellationGenerationLevel; uint32_t maxTessellationPatchSize; uint32_t
  maxTessellationControlPerVertexInputComponents; uint32_t
  maxTessellationControlPerVertexOutputComponents; uint32_t
  maxTessellationControlPerPatchOutputComponents; uint32_t
  maxTessellationControlTotalOutputComponents; uint32_t maxTessellationEvaluationInputComponents;
  uint32_t maxTessellationEvaluationOutputComponents; uint32_t maxGeometryShaderInvocations;
  uint32_t maxGeometryInputComponents; uint32_t maxGeometryOutputComponents; uint32_t
  maxGeometryOutputVertices; uint32_t maxGeometryTotalOutputComponents; uint32_t
  maxFragmentInputComponents; uint32_t maxFragmentOutputAttachments; uint32_t
  maxFragmentDualSrcAttachments; uint32_t maxFragmentCombinedOutputResources; uint32_t
  maxComputeSharedMemorySize; uint32_t maxComputeWorkGroupCount[3]; uint32_t
  maxComputeWorkGroupInvocations; uint32_t maxComputeWorkGroupSize[3]; uint32_t
  subPixelPrecisionBits; uint32_t subTexelPrecisionBits; uint32_t mipmapPrecisionBits; uint32_t
  maxDrawIndexedIndexValue; uint32_t maxDrawIndirectCount; float maxSamplerLodBias; float
  maxSamplerAnisotropy; uint32_t maxViewports; uint32_t maxViewportDimensions[2]; float
  viewportBoundsRange[2]; uint32_t viewportSubPixelBits; size_t minMemoryMapAlignment; VkDeviceSize
  minTexelBufferOffsetAlignment; VkDeviceSize minUniformBufferOffsetAlignment; VkDeviceSize
  minStorageBufferOffsetAlignment; int32_t minTexelOffset; uint32_t maxTexelOffset; int32_t
  minTexelGatherOffset; uint32_t maxTexelGatherOffset; float minInterpolationOffset; float
  maxInterpolationOffset; uint32_t subPixelInterpolationOffsetBits; uint32_t maxFramebufferWidth;
  uint32_t maxFramebufferHeight; uint32_t maxFramebufferLayers; VkSampleCountFlags
  framebufferColorSampleCounts; VkSampleCountFlags framebufferDepthSampleCounts; VkSampleCountFlags
  framebufferStencilSampleCounts; VkSampleCountFlags framebufferNoAttachmentsSampleCounts; uint32_t
  maxColorAttachments; VkSampleCountFlags sampledImageColorSampleCounts; VkSampleCountFlags
  sampledImageIntegerSampleCounts; VkSampleCountFlags sampledImageDepthSampleCounts;
  VkSampleCountFlags sampledImageStencilSampleCounts; VkSampleCountFlags storageImageSampleCounts;
  uint32_t maxSampleMaskWords; VkBool32 timestampComputeAndGraphics; float timestampPeriod; uint32_t
  maxClipDistances; uint32_t maxCullDistances; uint32_t maxCombinedClipAndCullDistances; uint32_t
  discreteQueuePriorities; float pointSizeRange[2]; float lineWidthRange[2]; float
  pointSizeGranularity; float lineWidthGranularity; VkBool32 strictLines; VkBool32
  standardSampleLocations; VkDeviceSize optimalBufferCopyOffsetAlignment; VkDeviceSize
  optimalBufferCopyRowPitchAlignment; VkDeviceSize nonCoherentAtomSize; } VkPhysicalDeviceLimits;
typedef struct { VkStructureType sType; void* pNext; uint32_t maxPerSetDescriptors; VkDeviceSize
  maxMemoryAllocationSize; } VkPhysicalDeviceMaintenance3Properties;
#define VK_MAX_MEMORY_HEAPS 16
typedef struct { VkStructureType sType; void* pNext; VkDeviceSize heapBudget[VK_MAX_MEMORY_HEAPS];
  VkDeviceSize heapUsage[VK_MAX_MEMORY_HEAPS]; } VkPhysicalDeviceMemoryBudgetPropertiesEXT;
typedef VkFlags VkMemoryPropertyFlags;
typedef struct { VkMemoryPropertyFlags propertyFlags; uint32_t heapIndex; } VkMemoryType;
#define VK_MAX_MEMORY_TYPES 32
typedef VkFlags VkMemoryHeapFlags;
typedef struct { VkDeviceSize size; VkMemoryHeapFlags flags; } VkMemoryHeap;
typedef struct { uint32_t memoryTypeCount; VkMemoryType memoryTypes[VK_MAX_MEMORY_TYPES]; uint32_t
  memoryHeapCount; VkMemoryHeap memoryHeaps[VK_MAX_MEMORY_HEAPS]; }
  VkPhysicalDeviceMemoryProperties;
typedef struct { VkStructureType sType; void* pNext; VkPhysicalDeviceMemoryProperties
  memoryProperties; } VkPhysicalDeviceMemoryProperties2;
typedef uint32_t VkPhysicalDeviceType;
#define VK_MAX_PHYSICAL_DEVICE_NAME_SIZE 256
#define VK_UUID_SIZE 16
typedef struct { VkBool32 residencyStandard2DBlockShape; VkBool32
  residencyStandard2DMultisampleBlockShape; VkBool32 residencyStandard3DBlockShape; VkBool32
  residencyAlignedMipSize; VkBool32 residencyNonResidentStrict; } VkPhysicalDeviceSparseProperties;
typedef struct { uint32_t apiVersion; uint32_t driverVersion; uint32_t vendorID; uint32_t deviceID;
  VkPhysicalDeviceType deviceType; char deviceName[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE]; uint8_t
  pipelineCacheUUID[VK_UUID_SIZE]; VkPhysicalDeviceLimits limits; VkPhysicalDeviceSparseProperties
  sparseProperties; } VkPhysicalDeviceProperties;
typedef struct { VkStructureType sType; void* pNext; VkPhysicalDeviceProperties properties; }
  VkPhysicalDeviceProperties2;
typedef VkFlags VkSubgroupFeatureFlags;
typedef struct { VkStructureType sType; void* pNext; uint32_t subgroupSize; VkShaderStageFlags
  supportedStages; VkSubgroupFeatureFlags supportedOperations; VkBool32 quadOperationsInAllStages; }
  VkPhysicalDeviceSubgroupProperties;
typedef struct { VkStructureType sType; void* pNext; VkBool32 subgroupSizeControl; VkBool32
  computeFullSubgroups; } VkPhysicalDeviceSubgroupSizeControlFeatures;
typedef struct { VkStructureType sType; void* pNext; VkBool32 storageBuffer16BitAccess; VkBool32
  uniformAndStorageBuffer16BitAccess; VkBool32 storagePushConstant16; VkBool32 storageInputOutput16;
  VkBool32 multiview; VkBool32 multiviewGeometryShader; VkBool32 multiviewTessellationShader;
  VkBool32 variablePointersStorageBuffer; VkBool32 variablePointers; VkBool32 protectedMemory;
  VkBool32 samplerYcbcrConversion; VkBool32 shaderDrawParameters; }
  VkPhysicalDeviceVulkan11Features;
typedef struct { VkStructureType sType; void* pNext; VkBool32 samplerMirrorClampToEdge; VkBool32
  drawIndirectCount; VkBool32 storageBuffer8BitAccess; VkBool32 uniformAndStorageBuffer8BitAccess;
  VkBool32 storagePushConstant8; VkBool32 shaderBufferInt64Atomics; VkBool32
  shaderSharedInt64Atomics; VkBool32 shaderFloat16; VkBool32 shaderInt8; VkBool32
  descriptorIndexing; VkBool32 shaderInputAttachmentArrayDynamicIndexing; VkBool32
  shaderUniformTexelBufferArrayDynamicIndexing; VkBool32
  shaderStorageTexelBufferArrayDynamicIndexing; VkBool32 shaderUniformBufferArrayNonUniformIndexing;
  VkBool32 shaderSampledImageArrayNonUniformIndexing; VkBool32
  shaderStorageBufferArrayNonUniformIndexing; VkBool32 shaderStorageImageArrayNonUniformIndexing;
  VkBool32 shaderInputAttachmentArrayNonUniformIndexing; VkBool32
  shaderUniformTexelBufferArrayNonUniformIndexing; VkBool32
  shaderStorageTexelBufferArrayNonUniformIndexing; VkBool32
  descriptorBindingUniformBufferUpdateAfterBind; VkBool32
  descriptorBindingSampledImageUpdateAfterBind; VkBool32
  descriptorBindingStorageImageUpdateAfterBind; VkBool32
  descriptorBindingStorageBufferUpdateAfterBind; VkBool32
  descriptorBindingUniformTexelBufferUpdateAfterBind; VkBool32
  descriptorBindingStorageTexelBufferUpdateAfterBind; VkBool32
  descriptorBindingUpdateUnusedWhilePending; VkBool32 descriptorBindingPartiallyBound; VkBool32
  descriptorBindingVariableDescriptorCount; VkBool32 runtimeDescriptorArray; VkBool32
  samplerFilterMinmax; VkBool32 scalarBlockLayout; VkBool32 imagelessFramebuffer; VkBool32
  uniformBufferStandardLayout; VkBool32 shaderSubgroupExtendedTypes; VkBool32
  separateDepthStencilLayouts; VkBool32 hostQueryReset; VkBool32 timelineSemaphore; VkBool32
  bufferDeviceAddress; VkBool32 bufferDeviceAddressCaptureReplay; VkBool32
  bufferDeviceAddressMultiDevice; VkBool32 vulkanMemoryModel; VkBool32 vulkanMemoryModelDeviceScope;
  VkBool32 vulkanMemoryModelAvailabilityVisibilityChains; VkBool32 shaderOutputViewportIndex;
  VkBool32 shaderOutputLayer; VkBool32 subgroupBroadcastDynamicId; }
  VkPhysicalDeviceVulkan12Features;
typedef struct VkPipelineCache_T *VkPipelineCache;
typedef VkFlags VkPipelineCacheCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkPipelineCacheCreateFlags flags; size_t
  initialDataSize; const void* pInitialData; } VkPipelineCacheCreateInfo;
typedef VkFlags VkPipelineLayoutCreateFlags;
typedef struct { VkShaderStageFlags stageFlags; uint32_t offset; uint32_t size; }
  VkPushConstantRange;
typedef struct { VkStructureType sType; const void* pNext; VkPipelineLayoutCreateFlags flags;
  uint32_t setLayoutCount; const VkDescriptorSetLayout* pSetLayouts; uint32_t
  pushConstantRangeCount; const VkPushConstantRange* pPushConstantRanges; }
  VkPipelineLayoutCreateInfo;
typedef VkFlags VkPipelineStageFlags;
typedef struct VkQueue_T *VkQueue;
typedef VkFlags VkQueueFlags;
typedef struct { VkQueueFlags queueFlags; uint32_t queueCount; uint32_t timestampValidBits;
  VkExtent3D minImageTransferGranularity; } VkQueueFamilyProperties;
typedef struct VkSemaphore_T *VkSemaphore;
typedef VkFlags VkSemaphoreCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkSemaphoreCreateFlags flags; }
  VkSemaphoreCreateInfo;
typedef uint32_t VkSemaphoreType;
typedef struct { VkStructureType sType; const void* pNext; VkSemaphoreType semaphoreType; uint64_t
  initialValue; } VkSemaphoreTypeCreateInfo;
typedef VkFlags VkShaderModuleCreateFlags;
typedef struct { VkStructureType sType; const void* pNext; VkShaderModuleCreateFlags flags; size_t
  codeSize; const uint32_t* pCode; } VkShaderModuleCreateInfo;
typedef struct { VkStructureType sType; const void* pNext; uint32_t waitSemaphoreCount; const
  VkSemaphore* pWaitSemaphores; const VkPipelineStageFlags* pWaitDstStageMask; uint32_t
  commandBufferCount; const VkCommandBuffer* pCommandBuffers; uint32_t signalSemaphoreCount; const
  VkSemaphore* pSignalSemaphores; } VkSubmitInfo;
typedef struct { VkStructureType sType; const void* pNext; uint32_t waitSemaphoreValueCount; const
  uint64_t* pWaitSemaphoreValues; uint32_t signalSemaphoreValueCount; const uint64_t*
  pSignalSemaphoreValues; } VkTimelineSemaphoreSubmitInfo;
typedef struct VkBufferView_T *VkBufferView;
typedef struct { VkStructureType sType; const void* pNext; VkDescriptorSet dstSet; uint32_t
  dstBinding; uint32_t dstArrayElement; uint32_t descriptorCount; VkDescriptorType descriptorType;
  const VkDescriptorImageInfo* pImageInfo; const VkDescriptorBufferInfo* pBufferInfo; const
  VkBufferView* pTexelBufferView; } VkWriteDescriptorSet;
typedef VkResult (*PFN_vkAllocateCommandBuffers)(VkDevice device, const VkCommandBufferAllocateInfo*
  pAllocateInfo, VkCommandBuffer* pCommandBuffers);
typedef VkResult (*PFN_vkAllocateDescriptorSets)(VkDevice device, const VkDescriptorSetAllocateInfo*
  pAllocateInfo, VkDescriptorSet* pDescriptorSets);
typedef VkResult (*PFN_vkAllocateMemory)(VkDevice device, const VkMemoryAllocateInfo* pAllocateInfo,
  const VkAllocationCallbacks* pAllocator, VkDeviceMemory* pMemory);
typedef VkResult (*PFN_vkBeginCommandBuffer)(VkCommandBuffer commandBuffer, const
  VkCommandBufferBeginInfo* pBeginInfo);
typedef VkResult (*PFN_vkBindBufferMemory)(VkDevice device, VkBuffer buffer, VkDeviceMemory memory,
  VkDeviceSize memoryOffset);
typedef VkResult (*PFN_vkBindImageMemory)(VkDevice device, VkImage image, VkDeviceMemory memory,
  VkDeviceSize memoryOffset);
typedef uint32_t VkPipelineBindPoint;
typedef void (*PFN_vkCmdBindDescriptorSets)(VkCommandBuffer commandBuffer, VkPipelineBindPoint
  pipelineBindPoint, VkPipelineLayout layout, uint32_t firstSet, uint32_t descriptorSetCount, const
  VkDescriptorSet* pDescriptorSets, uint32_t dynamicOffsetCount, const uint32_t* pDynamicOffsets);
typedef void (*PFN_vkCmdBindPipeline)(VkCommandBuffer commandBuffer, VkPipelineBindPoint
  pipelineBindPoint, VkPipeline pipeline);
typedef void (*PFN_vkCmdCopyBuffer)(VkCommandBuffer commandBuffer, VkBuffer srcBuffer, VkBuffer
  dstBuffer, uint32_t regionCount, const VkBufferCopy* pRegions);
typedef void (*PFN_vkCmdCopyBufferToImage)(VkCommandBuffer commandBuffer, VkBuffer srcBuffer,
  VkImage dstImage, VkImageLayout dstImageLayout, uint32_t regionCount, const VkBufferImageCopy*
  pRegions);
typedef void (*PFN_vkCmdCopyImage)(VkCommandBuffer commandBuffer, VkImage srcImage, VkImageLayout
  srcImageLayout, VkImage dstImage, VkImageLayout dstImageLayout, uint32_t regionCount, const
  VkImageCopy* pRegions);
typedef void (*PFN_vkCmdCopyImageToBuffer)(VkCommandBuffer commandBuffer, VkImage srcImage,
  VkImageLayout srcImageLayout, VkBuffer dstBuffer, uint32_t regionCount, const VkBufferImageCopy*
  pRegions);
typedef void (*PFN_vkCmdDispatch)(VkCommandBuffer commandBuffer, uint32_t groupCountX, uint32_t
  groupCountY, uint32_t groupCountZ);
typedef VkFlags VkDependencyFlags;
typedef struct VkBufferMemoryBarrier VkBufferMemoryBarrier;
typedef void (*PFN_vkCmdPipelineBarrier)(VkCommandBuffer commandBuffer, VkPipelineStageFlags
  srcStageMask, VkPipelineStageFlags dstStageMask, VkDependencyFlags dependencyFlags, uint32_t
  memoryBarrierCount, const VkMemoryBarrier* pMemoryBarriers, uint32_t bufferMemoryBarrierCount,
  const VkBufferMemoryBarrier* pBufferMemoryBarriers, uint32_t imageMemoryBarrierCount, const
  VkImageMemoryBarrier* pImageMemoryBarriers);
typedef void (*PFN_vkCmdPushConstants)(VkCommandBuffer commandBuffer, VkPipelineLayout layout,
  VkShaderStageFlags stageFlags, uint32_t offset, uint32_t size, const void* pValues);
typedef VkResult (*PFN_vkCreateBuffer)(VkDevice device, const VkBufferCreateInfo* pCreateInfo, const
  VkAllocationCallbacks* pAllocator, VkBuffer* pBuffer);
typedef VkResult (*PFN_vkCreateCommandPool)(VkDevice device, const VkCommandPoolCreateInfo*
  pCreateInfo, const VkAllocationCallbacks* pAllocator, VkCommandPool* pCommandPool);
typedef VkResult (*PFN_vkCreateComputePipelines)(VkDevice device, VkPipelineCache pipelineCache,
  uint32_t createInfoCount, const VkComputePipelineCreateInfo* pCreateInfos, const
  VkAllocationCallbacks* pAllocator, VkPipeline* pPipelines);
typedef VkResult (*PFN_vkCreateDescriptorPool)(VkDevice device, const VkDescriptorPoolCreateInfo*
  pCreateInfo, const VkAllocationCallbacks* pAllocator, VkDescriptorPool* pDescriptorPool);
typedef VkResult (*PFN_vkCreateDescriptorSetLayout)(VkDevice device, const
  VkDescriptorSetLayoutCreateInfo* pCreateInfo, const VkAllocationCallbacks* pAllocator,
  VkDescriptorSetLayout* pSetLayout);
typedef VkResult (*PFN_vkCreateDevice)(VkPhysicalDevice physicalDevice, const VkDeviceCreateInfo*
  pCreateInfo, const VkAllocationCallbacks* pAllocator, VkDevice* pDevice);
typedef VkResult (*PFN_vkCreateFence)(VkDevice device, const VkFenceCreateInfo* pCreateInfo, const
  VkAllocationCallbacks* pAllocator, VkFence* pFence);
typedef VkResult (*PFN_vkCreateImage)(VkDevice device, const VkImageCreateInfo* pCreateInfo, const
  VkAllocationCallbacks* pAllocator, VkImage* pImage);
typedef VkResult (*PFN_vkCreateImageView)(VkDevice device, const VkImageViewCreateInfo* pCreateInfo,
  const VkAllocationCallbacks* pAllocator, VkImageView* pView);
typedef VkResult (*PFN_vkCreatePipelineCache)(VkDevice device, const VkPipelineCacheCreateInfo*
  pCreateInfo, const VkAllocationCallbacks* pAllocator, VkPipelineCache* pPipelineCache);
typedef VkResult (*PFN_vkCreatePipelineLayout)(VkDevice device, const VkPipelineLayoutCreateInfo*
  pCreateInfo, const VkAllocationCallbacks* pAllocator, VkPipelineLayout* pPipelineLayout);
typedef VkResult (*PFN_vkCreateSemaphore)(VkDevice device, const VkSemaphoreCreateInfo* pCreateInfo,
  const VkAllocationCallbacks* pAllocator, VkSemaphore* pSemaphore);
typedef VkResult (*PFN_vkCreateShaderModule)(VkDevice device, const VkShaderModuleCreateInfo*
  pCreateInfo, const VkAllocationCallbacks* pAllocator, VkShaderModule* pShaderModule);
typedef void (*PFN_vkDestroyBuffer)(VkDevice device, VkBuffer buffer, const VkAllocationCallbacks*
  pAllocator);
typedef void (*PFN_vkDestroyCommandPool)(VkDevice device, VkCommandPool commandPool, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyDescriptorPool)(VkDevice device, VkDescriptorPool descriptorPool, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyDescriptorSetLayout)(VkDevice device, VkDescriptorSetLayout
  descriptorSetLayout, const VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyDevice)(VkDevice device, const VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyFence)(VkDevice device, VkFence fence, const VkAllocationCallbacks*
  pAllocator);
typedef void (*PFN_vkDestroyImage)(VkDevice device, VkImage image, const VkAllocationCallbacks*
  pAllocator);
typedef void (*PFN_vkDestroyImageView)(VkDevice device, VkImageView imageView, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyPipeline)(VkDevice device, VkPipeline pipeline, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyPipelineCache)(VkDevice device, VkPipelineCache pipelineCache, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyPipelineLayout)(VkDevice device, VkPipelineLayout pipelineLayout, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroySemaphore)(VkDevice device, VkSemaphore semaphore, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkDestroyShaderModule)(VkDevice device, VkShaderModule shaderModule, const
  VkAllocationCallbacks* pAllocator);
typedef VkResult (*PFN_vkEndCommandBuffer)(VkCommandBuffer commandBuffer);
typedef VkResult (*PFN_vkEnumerateDeviceExtensionProperties)(VkPhysicalDevice physicalDevice, const
  char* pLayerName, uint32_t* pPropertyCount, VkExtensionProperties* pProperties);
typedef VkResult (*PFN_vkEnumeratePhysicalDevices)(VkInstance instance, uint32_t*
  pPhysicalDeviceCount, VkPhysicalDevice* pPhysicalDevices);
typedef void (*PFN_vkFreeMemory)(VkDevice device, VkDeviceMemory memory, const
  VkAllocationCallbacks* pAllocator);
typedef void (*PFN_vkGetBufferMemoryRequirements)(VkDevice device, VkBuffer buffer,
  VkMemoryRequirements* pMemoryRequirements);
typedef void (*PFN_vkGetDeviceQueue)(VkDevice device, uint32_t queueFamilyIndex, uint32_t
  queueIndex, VkQueue* pQueue);
typedef void (*PFN_vkGetImageMemoryRequirements)(VkDevice device, VkImage image,
  VkMemoryRequirements* pMemoryRequirements);
typedef void (*PFN_vkGetPhysicalDeviceFeatures2)(VkPhysicalDevice physicalDevice,
  VkPhysicalDeviceFeatures2* pFeatures);
typedef void (*PFN_vkGetPhysicalDeviceMemoryProperties)(VkPhysicalDevice physicalDevice,
  VkPhysicalDeviceMemoryProperties* pMemoryProperties);
typedef void (*PFN_vkGetPhysicalDeviceMemoryProperties2)(VkPhysicalDevice physicalDevice,
  VkPhysicalDeviceMemoryProperties2* pMemoryProperties);
typedef void (*PFN_vkGetPhysicalDeviceProperties2)(VkPhysicalDevice physicalDevice,
  VkPhysicalDeviceProperties2* pProperties);
typedef void (*PFN_vkGetPhysicalDeviceQueueFamilyProperties)(VkPhysicalDevice physicalDevice,
  uint32_t* pQueueFamilyPropertyCount, VkQueueFamilyProperties* pQueueFamilyProperties);
typedef VkResult (*PFN_vkGetPipelineCacheData)(VkDevice device, VkPipelineCache pipelineCache,
  size_t* pDataSize, void* pData);
typedef VkFlags VkMemoryMapFlags;
typedef VkResult (*PFN_vkMapMemory)(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
  VkDeviceSize size, VkMemoryMapFlags flags, void** ppData);
typedef VkResult (*PFN_vkQueueSubmit)(VkQueue queue, uint32_t submitCount, const VkSubmitInfo*
  pSubmits, VkFence fence);
typedef VkResult (*PFN_vkQueueWaitIdle)(VkQueue queue);
typedef VkFlags VkCommandPoolResetFlags;
typedef VkResult (*PFN_vkResetCommandPool)(VkDevice device, VkCommandPool commandPool,
  VkCommandPoolResetFlags flags);
typedef VkFlags VkDescriptorPoolResetFlags;
typedef VkResult (*PFN_vkResetDescriptorPool)(VkDevice device, VkDescriptorPool descriptorPool,
  VkDescriptorPoolResetFlags flags);
typedef VkResult (*PFN_vkResetFences)(VkDevice device, uint32_t fenceCount, const VkFence* pFences);
typedef struct VkCopyDescriptorSet VkCopyDescriptorSet;
typedef void (*PFN_vkUpdateDescriptorSets)(VkDevice device, uint32_t descriptorWriteCount, const
  VkWriteDescriptorSet* pDescriptorWrites, uint32_t descriptorCopyCount, const VkCopyDescriptorSet*
  pDescriptorCopies);
typedef VkResult (*PFN_vkWaitForFences)(VkDevice device, uint32_t fenceCount, const VkFence*
  pFences, VkBool32 waitAll, uint64_t timeout);
/* clang-format on */

#endif
