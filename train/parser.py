"""accelerate launch train/parser.py --preset cpu"""

from facesmith.training.launch import launch
from facesmith.training.parser import PRESETS, ParserTask

if __name__ == "__main__":
    launch(ParserTask, PRESETS)
