"""The page's routes. What the browser makes of them is tested in outputs/page."""

import json

import pytest

from tests.servers import Daemon, Mosquitto

START = 1_700_000_000
MODELS = [f"m{number:02}" for number in range(15)]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with Mosquitto(folder) as broker, Daemon(folder, "--broker", broker.url) as running:
        broker.publish(
            [
                *(
                    (f"forecasts/=A1/{model}", {"issued": START, "horizon": "1s", "value": -5 - error})
                    for error, model in enumerate(MODELS)
                ),
                ("prices/=A1", {"time": START + 1, "price": -4}),
            ]
        )
        running.settled(len(MODELS) + 1)
        yield running


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/?horizon=7m", "horizon: '7m' is not one of latest, 1s"),
        ("/?window=all", "window: 'all' is not one of 20, 1h, 1d"),
        ("/?market=us", "market: 'us' is not one of default"),
        ("/?symbl=A", "'symbl' is not a parameter"),
        ("/?symbol=A&symbol=B", "symbol is given twice"),
        ("/?page=0", "page: '0' is not a page number"),
        ("/?sort=<b>", "sort: '<b>' is not one of"),
        ("/api/page/table?from=1", "from and to go together"),
        ("/api/page/symbol?symbol=A&from=2&to=1", "from must be the earlier"),
        ("/api/page/symbol?symbol=A&from=1&to=" + "9" * 30, "is not milliseconds"),
        ("/api/pairs.csv", "symbol is missing"),
    ],
)
def test_a_bad_parameter_gets_a_400_with_the_cause(daemon, path, cause):
    with daemon.open(path) as response:
        assert (response.status, response.headers.get_content_type()) == (400, "text/plain")
        assert cause in response.read().decode()


def test_the_download_has_no_formula(daemon):
    assert daemon.get("/api/pairs.csv?symbol=%3DA1&horizon=1s&window=1h").decode().splitlines()[:2] == [
        "symbol,model,horizon,issued,target,forecast,actual,base,benchmark",
        "'=A1,m00,1s,2023-11-14T22:13:20Z,2023-11-14T22:13:21Z,-5.0,-4.0,,",
    ]
    assert daemon.status("/api/pairs.csv?symbol=unknown") == 404


def test_of_many_models_the_chosen_one_and_the_best_are_drawn(daemon):
    view = json.loads(daemon.get("/api/page/symbol?symbol=%3DA1&model=m14"))
    assert [model["name"] for model in view["models"]] == [*MODELS[:11], "m14"]
    assert view["undrawn"] == 3


def test_the_policy_allows_nothing_from_elsewhere_and_no_framing(daemon):
    with daemon.open("/") as response:
        policy = response.headers["Content-Security-Policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'", "connect-src 'self'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_another_site_may_link_to_the_data_but_not_load_it(daemon):
    path, site = "/api/pairs.csv?symbol=%3DA1", {"Sec-Fetch-Site": "cross-site"}
    with daemon.open(path, site | {"Sec-Fetch-Dest": "image"}) as response:
        assert response.status == 403
    with daemon.open(path, site | {"Sec-Fetch-Dest": "document", "Origin": "null"}) as response:
        assert response.status == 200
        assert "Access-Control-Allow-Origin" not in response.headers
