"""accelerate launch train/reader.py --preset cpu"""

from facesmith.maniclip.train_reader import PRESETS, ReaderTask
from facesmith.training.launch import launch

if __name__ == "__main__":
    launch(ReaderTask, PRESETS)
