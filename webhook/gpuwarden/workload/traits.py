"""What stands out in a pod. A rule names the traits that it needs, and is not run on other pods."""

from enum import StrEnum


class Trait(StrEnum):
    ANY = "any"  # every pod has this one
    GPU = "gpu"  # it asks for an accelerator, by a resource or by a sharing scheme's annotation
    ODD_VALUE = "odd-value"  # an amount that is not one plain, small count
    ODD_OTHER = "odd-other"  # the same where no accelerator is asked for: a NIC's amount, or an empty count
    SEVERAL = "several"  # more than one device in a container
    MEASURED = "measured"  # a resource in percent or memory, not in devices
    UNKNOWN_NAME = "unknown-name"  # a resource that is no accelerator known to us
    CLAIMS = "claims"  # it has resourceClaims, or asks for a DeviceClass as a resource
    KAI = "kai"  # KAI's annotations, under KAI's scheduler
    KAI_UNHEARD = "kai-unheard"  # the same under another scheduler, where they mean nothing
    HOST_PATH = "host-path"  # it has a hostPath volume
    MODEL_CHOICE = "model-choice"  # it may name GPU models or memory, by the label or by one of our annotations
    # The schemes of families.yaml.
    ALIYUN = "aliyun"
    HAMI = "hami"
    LEGACY = "legacy"
    MGPU = "mgpu"
    MIG = "mig"
    REPLICA = "replica"
    VOLCANO = "volcano"


OF_SCHEME = {"": Trait.GPU} | {trait.value: trait for trait in Trait}
