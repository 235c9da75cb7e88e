"""accelerate launch train/preview.py --preset cpu"""

from facesmith.training.launch import launch
from facesmith.training.preview import PRESETS, PreviewTask

if __name__ == "__main__":
    launch(PreviewTask, PRESETS)
