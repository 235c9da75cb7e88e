"""The Gradio app, as `make app` and a Space run it."""

from facesmith.cli import main

if __name__ == "__main__":
    main(["app"])
