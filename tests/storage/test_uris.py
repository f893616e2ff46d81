import random
from urllib.parse import quote

import pytest

from clipmill.storage import absolute, is_local, redact

SIGNATURES = {
    "S3": "X-Amz-Credential=C&X-Amz-Date=1&X-Amz-Expires=9&X-Amz-Security-Token=T&X-Amz-Signature=S",
    "S3 v2": "AWSAccessKeyId=A&Expires=1&Signature=S",
    "Cloud Storage": "x-goog-signature=S&X-Goog-Credential=C&GoogleAccessId=G",
    "CloudFront": "Policy=P&Signature=S&Key-Pair-Id=K",
    "Cloud CDN": "URLPrefix=U&Expires=1&KeyName=K&Signature=S",
    "Azure": "sv=2022&ss=b&srt=o&sp=r&se=2&st=1&spr=https&sip=I&sr=b&si=P&ses=E&sdd=1&sig=S%3D",
    "Azure delegation": "skoid=1&sktid=2&skt=3&ske=4&sks=b&skv=5&saoid=6&suoid=7&scid=8&sig=S",
    "Alibaba": "OSSAccessKeyId=A&security-token=T&auth_key=K",
    "Tencent": "q-sign-algorithm=A&q-ak=K&q-sign-time=1&q-key-time=1&q-header-list=h&q-signature=S",
    "Swift": "temp_url_sig=S&temp_url_expires=1",
    "Akamai": "hdnts=exp=1~hmac=S&__token__=T",
    "nginx": "md5=S&expires=1",
    "nginx, short": "st=S&e=1",
    "keys": "key=AIzaSyA-1b2C3&api_key=K&apiKey=K&access_token=T&jwt=J&password=P&rlkey=K&sign=S",
    "escaped": "%53ignature=S&amp;Expires=1",
}
NAMING = [
    "v=dQw4",
    "id=7",
    "key=videos/a.mp4",
    "key=a%2Fb.MOV",
    "key=1234",
    "sku=9",
    "author=me",
    "design=2",
    "x",
]


@pytest.mark.parametrize("signature", SIGNATURES.values(), ids=SIGNATURES)
def test_signatures_go_and_names_stay(signature):
    assert redact(f"https://host/a.mp4?{signature}") == "https://host/a.mp4"
    chance = random.Random(signature)
    for _ in range(20):
        pairs = [*signature.split("&"), *chance.sample(NAMING, 3)]
        chance.shuffle(pairs)
        expected = "https://host/get?" + "&".join(pair for pair in pairs if pair in NAMING)
        assert redact("https://host/get?" + "&".join(pairs)) == expected == redact(expected)


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("https://me:p@ss@host:8/a@b", "https://host:8/a@b"),
        ("https://me:p/s?s#@host/a", "https://host/a"),
        ("HTTPS://token@host/a", "HTTPS://host/a"),
        ("ftp://me:pw@host/a?token=T", "ftp://host/a"),
        ("https://host/a?token=T#t=10", "https://host/a#t=10"),
        ("https://host/a#access_token=T", "https://host/a"),
        ("https://host/a;jsessionid=S?v=1", "https://host/a?v=1"),
        (f"https://host/?url={quote('https://b/a?sig=S', safe='')}", "https://host/?url=https%3A%2F%2Fb%2Fa"),
    ],
)
def test_secrets_outside_the_query(uri, expected):
    assert redact(uri) == expected


@pytest.mark.parametrize(
    "uri",
    [
        "/videos/a?token=1.mp4",
        "gs://bucket/me:a@b?sig=1#.mp4",
        "s3://bucket/https://me@host/a",
        "https://host:8080/@me/a.mp4",
        "https://[::1]/@me/a.mp4",
        "https://host?mail=a@b",
        "https://host/get?hash=ab12&md5=cd34&se=2&e=5",
        "https://host/a#sign",
    ],
)
def test_uris_without_secrets_are_untouched(uri):
    assert redact(uri) == uri


def test_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert absolute("a/../b") == str(tmp_path / "b")
    assert absolute("file:///a%20b") == "/a b"
    assert absolute("gs://b/a/../b") == "gs://b/a/../b"
    assert is_local("c:/a")
