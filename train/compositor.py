"""accelerate launch train/compositor.py --preset cpu"""

from facesmith.training.compositor.task import PRESETS, CompositorTask
from facesmith.training.launch import launch

if __name__ == "__main__":
    launch(CompositorTask, PRESETS)
