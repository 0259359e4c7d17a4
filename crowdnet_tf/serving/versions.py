"""TF Serving's layout on disk: a folder for each model, holding folders named 1, 2, 3..."""

from pathlib import Path


def version_folders(model_folder: Path) -> dict[int, Path]:
    """The versions of a model, newest first."""
    numbered = [path for path in model_folder.glob("*/") if path.name.isascii() and path.name.isdigit()]
    return {int(path.name): path for path in sorted(numbered, key=lambda path: -int(path.name))}


def model_folders(root: Path) -> dict[str, Path]:
    """The models in `root` by name. `root` may also be the folder of a single model."""
    if any((folder / "saved_model.pb").exists() for folder in version_folders(root).values()):
        return {root.resolve().name: root}
    return {
        folder.name: folder
        for folder in sorted(root.glob("[!.]*/"))
        if any((version / "saved_model.pb").exists() for version in version_folders(folder).values())
    }
