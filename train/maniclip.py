"""accelerate launch train/maniclip.py --preset cpu"""

from facesmith.maniclip.train_decoder import PRESETS, DecoderTask
from facesmith.training.launch import launch

if __name__ == "__main__":
    launch(DecoderTask, PRESETS)
