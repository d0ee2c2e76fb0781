# The sandbox's nodes when it is given no inventory.
- {name: cpu}
- {name: k80, labels: {accelerator: nvidia-tesla-k80}, allocatable: {nvidia.com/gpu: 8}}
- {name: p100, labels: {accelerator: nvidia-tesla-p100}, allocatable: {nvidia.com/gpu: 8}}
- {name: t4, labels: {accelerator: nvidia-tesla-t4}, allocatable: {nvidia.com/gpu: 4}}
- {name: a100, labels: {accelerator: nvidia-a100-80gb}, allocatable: {nvidia.com/gpu: 8}}
- name: mgpu
  labels: {vke.node.gpu.schedule: mgpu, accelerator: nvidia-a10}
  allocatable: {vke.volcengine.com/mgpu-core: 400, vke.volcengine.com/mgpu-memory: 92112}
