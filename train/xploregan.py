"""accelerate launch train/xploregan.py --preset cpu"""

from facesmith.training.launch import launch
from facesmith.xploregan.train_network import PRESETS, NetworkTask

if __name__ == "__main__":
    launch(NetworkTask, PRESETS)
