"""The app's layout and wiring. One photo serves every tab."""

import signal
import threading
from collections.abc import Sequence
from typing import Any

import gradio as gr

from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.maniclip.prompts import MAX_CHARACTERS, MAX_PHRASES
from facesmith.ui.api import Api
from facesmith.ui.cluster_actions import ClusterActions
from facesmith.ui.photo_actions import PhotoActions
from facesmith.ui.retention import PhotoRetention
from facesmith.ui.text_actions import STRIP, TextActions
from facesmith.ui.upload_cache import claim_upload_cache
from facesmith.ui.visit import Visit
from facesmith.xploregan.translator import MOST_AT_ONCE, XploreGANTranslator

EXAMPLES = [
    "blond hair and a big smile",
    "eyeglasses and gray hair",
    "bangs and red lipstick",
    "give him a beard",
    "make her look older",
    "pink hair, not smiling",
]
MAX_UPLOAD = "60mb"
MAX_QUEUE = 32
_LIFETIME = 3600  # of uploads and results, in seconds
_MAX_PHOTOS = 16  # in memory; an older one is inverted again when its tab needs it
_MAX_SESSIONS = 500  # of about 130 kB each; Gradio counts tabs and API clients alike
_CSS = """
.gradio-container { max-width: 1360px !important; margin: auto; }
.caption-label { white-space: normal !important; max-width: 94% !important; font-size: 12px; }
#strip .grid-wrap, #faces .grid-wrap { min-height: 0; }
#faces .grid-wrap { padding-top: 40px; }
"""
_PRIVATE = {"api_visibility": "private", "concurrency_id": "models"}
_LIVE = {"trigger_mode": "always_last", "show_progress": "hidden", "api_visibility": "private"}


def build(editor: ManiCLIPEditor, translator: XploreGANTranslator, api: Api) -> gr.Blocks:
    photos = PhotoActions(editor.studio, PhotoRetention(_MAX_PHOTOS, _LIFETIME))
    actions = TextActions(photos, editor)
    with gr.Blocks(title="Facesmith", analytics_enabled=False, delete_cache=(_LIFETIME // 6, _LIFETIME)) as app:
        api.add_endpoints()  # first, so that their names are free
        visit = gr.State(Visit())
        gr.Markdown("# Facesmith\nSay what to change, and get your own photo back. Edit only people who agree to it.")
        with gr.Row():
            with gr.Column(scale=1, min_width=260):
                photo = gr.Image(
                    label="Photo",
                    sources=["upload", "webcam"],
                    type="filepath",
                    height=320,
                    buttons=[],
                    elem_id="photo",
                )
                # The file goes to `read_photo` untouched, which reads it or says why it cannot.
                photo.preprocess = lambda payload: payload and payload.path
                generate = gr.Button("Use a generated face")
                faces = gr.Gallery(
                    columns=2,
                    height="auto",
                    object_fit="contain",
                    allow_preview=False,
                    buttons=[],
                    visible=False,
                    elem_id="faces",
                )
            with gr.Column(scale=3), gr.Tabs():
                results = _text_tabs(actions, visit, photo, faces)
                results += _cluster_tab(ClusterActions(actions, translator), visit, photo)

        def clear() -> list[Any]:
            return [gr.update(value=None, interactive=False) if _is_button(result) else None for result in results]

        offer = {"fn": photos.prepare, "inputs": [visit, photo], "outputs": faces, "show_progress": "hidden"}
        generated = generate.click(clear, None, results, **_PRIVATE).then(photos.generate, visit, photo, **_PRIVATE)
        generated.then(**offer, **_PRIVATE)
        photo.input(clear, None, results, **_PRIVATE).then(**offer, **_PRIVATE)
        faces.select(photos.choose, [visit, photo], faces, **_PRIVATE).then(clear, None, results, **_PRIVATE)
    return app.queue(max_size=MAX_QUEUE)


def _is_button(component: gr.components.Component) -> bool:
    return isinstance(component, gr.DownloadButton)


def _comparison(name: str) -> gr.ImageSlider:
    return gr.ImageSlider(
        label="Before and after", type="filepath", interactive=False, height=480, buttons=["fullscreen"], elem_id=name
    )


def _text_tabs(actions: TextActions, visit: gr.State, photo: gr.Image, faces: gr.Gallery) -> list[Any]:
    """Returns the components that show results."""
    with gr.Tab("Text edit"), gr.Row():
        with gr.Column(scale=2, min_width=260):
            text = gr.Textbox(label="What to change", placeholder=EXAMPLES[0], max_length=MAX_CHARACTERS)
            run = gr.Button("Edit", variant="primary")
            gr.Examples(EXAMPLES, text, api_visibility="private")
            reading = gr.Textbox(label="How it was read", interactive=False, lines=2, max_lines=MAX_PHRASES + 1)
        with gr.Column(scale=3):
            comparison, download = _comparison("comparison"), gr.DownloadButton("Download", interactive=False)
    with gr.Tab("Δw weight") as weight_tab:
        with gr.Row():
            with gr.Column(scale=2, min_width=260):
                gr.Markdown("The face moves to *w* + strength · Δ*w*. Make an edit first, then weigh it here.")
                strength = gr.Slider(-1, 2, 1, step=0.05, label="Strength")
                weights = [gr.Slider(0, 2, 1, step=0.05, label="Phrase", visible=False) for _ in range(MAX_PHRASES)]
                weighed_download = gr.DownloadButton("Download", interactive=False)
            weighed = gr.Image(
                label="Result", interactive=False, height=440, buttons=["fullscreen"], scale=3, elem_id="weighed"
            )
        strip = gr.Gallery(
            label="Strengths", columns=len(STRIP), height="auto", buttons=["fullscreen"], elem_id="strip"
        )

    results = [comparison, reading, download, weighed, strip, weighed_download]
    gr.on(
        [run.click, text.submit],
        actions.edit,
        [visit, photo, text],
        [*results, strength, *weights, faces],
        show_progress_on=comparison,
        **_PRIVATE,
    )
    moved, shown = [slider.input for slider in (strength, *weights)], [weighed, weighed_download]
    previewed = gr.on(moved, actions.preview, [visit, strength, *weights], shown, queue=False, **_LIVE)
    previewed.success(actions.settle, visit, shown, concurrency_limit=2, **_LIVE)
    redrawn = [weight_tab.select, *(slider.release for slider in weights)]
    gr.on(redrawn, actions.strip, [visit, *weights], strip, concurrency_id="strip", **_LIVE)
    return results


def _cluster_tab(actions: ClusterActions, visit: gr.State, photo: gr.Image) -> Sequence[Any]:
    clusters, methods = actions.translator.clusters, actions.translator.methods
    with gr.Tab("Cluster translate"):
        with gr.Row():
            with gr.Column(scale=2, min_width=260):
                gallery = gr.Gallery(
                    [
                        (cluster.examples[0], caption)
                        for cluster, caption in zip(clusters, actions.captions, strict=True)
                    ],
                    label="Found in unlabeled faces: click one",
                    columns=2,
                    height=540,
                    allow_preview=False,
                    interactive=False,
                    buttons=[],
                    elem_id="clusters",
                )
            with gr.Column(scale=3):
                comparison, download = _comparison("translated"), gr.DownloadButton("Download", interactive=False)
        with gr.Row():
            choices = [(caption, index) for index, caption in enumerate(actions.captions)]
            chosen = gr.Dropdown(choices, multiselect=True, max_choices=MOST_AT_ONCE, label="Clusters")
            strength = gr.Slider(0, 2, 1, step=0.05, label="Cluster strength")
            method = gr.Radio(methods, value=methods[0], label="Method", visible=len(methods) > 1)
            with_text = gr.Checkbox(label="Keep the text edit")
        across = gr.Button("Show this face in every cluster")
        everywhere = gr.Gallery(label="Every cluster", columns=5, height="auto", buttons=[], elem_id="everywhere")

    gallery.select(actions.choose, None, chosen, api_visibility="private", show_progress="hidden")
    gr.on(
        [chosen.change, strength.change, method.input, with_text.input],
        actions.translate,
        [visit, photo, chosen, method, strength, with_text],
        [comparison, download],
        trigger_mode="always_last",
        show_progress_on=comparison,
        **_PRIVATE,
    )
    across.click(actions.across, [visit, photo, method, strength], everywhere, api_visibility="private")
    return [comparison, download, everywhere, chosen]


def serve(
    editor: ManiCLIPEditor,
    translator: XploreGANTranslator,
    port: int | None = None,
    block: bool = True,
    api: Api | None = None,
) -> gr.Blocks:
    """On loopback, unless Gradio's own GRADIO_SERVER_NAME says otherwise."""
    editor.read(EXAMPLES[0])  # any first download happens here, where its progress shows
    claim_upload_cache()
    if block and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # exit as on Ctrl-C, which deletes the uploads
    app = build(editor, translator, api or Api(editor, translator))
    theme = gr.themes.Soft(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    app.launch(
        server_port=port,
        theme=theme.set(checkbox_border_color="*neutral_400"),
        css=_CSS,
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        footer_links=["api"],
        max_file_size=MAX_UPLOAD,
        state_session_capacity=_MAX_SESSIONS,
        prevent_thread_lock=not block,
    )
    return app
