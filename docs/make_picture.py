"""Draws the README's picture: python docs/make_picture.py"""

from pathlib import Path

from facesmith import ManiCLIPEditor
from facesmith.sheets import sheet

TEXTS = ["blond hair and a big smile", "eyeglasses and gray hair", "bangs and red lipstick", "much older", "pink hair"]

editor = ManiCLIPEditor.from_pretrained()
faces = [editor.invert(editor.sample(seed).image) for seed in (35, 20)]  # inverted, as a photo would be
rows = [[face.image, *(editor.edit(face, text) for text in TEXTS)] for face in faces]
sheet(rows, 256, ["before", *TEXTS]).save(Path(__file__).with_name("edits.jpg"), quality=88)
