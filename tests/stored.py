"""What a saved model computes. `data/format-1` was written, and its `outputs.json` computed, by release 0.1.0."""

import torch
from foreign import noise, probe


@torch.no_grad()
def outputs(editor, translator):
    studio, images = editor.studio, noise("images", (1, 3, 128, 128)) / 2
    w = studio.renderer.generator.sample(noise("z", (1, 512)))
    computed = {
        "parser": studio.parser(images)[0],
        "encoder": studio.encoder(images),
        "preview": studio.renderer.preview(w)[0],
        "reader": editor.reader(noise("text", (8, 768)) / 28)[0],
        "decoder": editor.decoder(w, noise("token", (1, 770))),
        "clusters": translator.statistics.slopes,
        "network": translator.translate_aligned(images[..., :32, :32], 1),
    }
    return {name: probe(value).tolist()[::6] for name, value in computed.items()}
