"""accelerate launch train/encoder.py --preset cpu"""

from facesmith.training.encoder import PRESETS, EncoderTask
from facesmith.training.launch import launch

if __name__ == "__main__":
    launch(EncoderTask, PRESETS)
