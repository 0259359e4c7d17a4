import pytest

from crowdnet_tf.data.label_csv import read_csv_points
from crowdnet_tf.errors import CrowdnetError


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "labels.csv"
    path.write_bytes(text.encode(encoding))
    return read_csv_points(path)


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y\né.jpg,1204.5,7\né.jpg,3,1100\nb.jpg,,\n",
        "\ufeffImage;X;Y\r\né.jpg;1204,5;7\r\n;;\r\né.jpg;3;1100\r\nb.jpg;;\r\n",
        "Heads, gate 2\n\nnote\tY (px)\tX (px)\tFile name\n\t7\t1204.5\té.jpg\n\t1100\t3\té.jpg\n\t\t\tb.jpg",
        'image,x,y\né.jpg,"1,204.5",7\né.jpg,3,"1,100"\nb.jpg\n',
        "sep=;\nimage;x;y\né.jpg;1.204,5;7\nimage;x;y\né.jpg;3;1.100\nb.jpg;;\n",
        'frame, image, x, y\r1, é.jpg, "1 204,5", 7\r1, é.jpg, 3, 1.1E+03\r2, b.jpg, ,\r',
    ],
)
def test_spreadsheet_forms_read_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == {"é.jpg": [(1204.5, 7), (3, 1100)], "b.jpg": []}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg;1.204;7", "line 2: 1.204 is ambiguous"),
        ("a.jpg;nan;7", "line 2: 'nan' is no number"),
        ("a.jpg;4;", "line 2: '' is no number"),
        (";4;5", "line 2: the image's name is missing"),
        ("a.jpg;4;5;6;5", "line 2 has more cells"),
    ],
)
def test_doubtful_rows_name_their_line(tmp_path, row, message):
    with pytest.raises(CrowdnetError, match=message):
        read(tmp_path, f"image;x;y\n{row}\n")


def test_other_encodings_and_other_tables(tmp_path):
    assert read(tmp_path, "source,count\na.jpg,4\n") is None
    with pytest.raises(CrowdnetError, match="UTF-8"):
        read(tmp_path, "image,x,y\né.jpg,1,2", "cp1252")
