"""One arm's patients from its Kaplan-Meier curve and its numbers at risk."""

from sim.survival.reconstruction.arm import Reconstruction, reconstruct_arm

__all__ = ["Reconstruction", "reconstruct_arm"]
