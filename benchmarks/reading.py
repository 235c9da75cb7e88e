"""How many sentences that it never saw the reader reads as exactly the change that they ask for.

python benchmarks/reading.py [MODEL]
"""

import sys

from facesmith import InputError, ManiCLIPEditor
from facesmith.evaluation.suites import SENTENCES
from facesmith.tables import table


def main(model: str | None = None) -> None:
    editor = ManiCLIPEditor.from_pretrained(model)

    def read(text: str) -> list[str]:
        try:
            return [change for phrase in editor.read(text) for change in phrase.changes]
        except InputError:
            return ["nothing"]

    def row(name: str, changes: list[str]) -> list[object]:
        pairs = [(change, read(text)) for change in changes for text in SENTENCES[change]]
        right = sum(found == [change] for change, found in pairs)
        refused = sum(found == ["nothing"] != [change] for change, found in pairs)
        return [name, len(pairs), *(f"{n / len(pairs):.2f}" for n in (right, refused, len(pairs) - right - refused))]

    possible = [change for change in SENTENCES if change != "nothing"]
    rows = [row("A change that Facesmith knows", possible), row("Something else", ["nothing"])]
    print(table(["Asks for", "Sentences", "Right", "Wrongly refused", "Misread"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
