import pytest

from streameval.model.errors import UserError
from streameval.model.shards import read_shard
from streameval.settings import from_keywords


@pytest.mark.parametrize(
    ("text", "index"), [("0", 0), ("12", 12), ("streameval-3", 3), ("streameval-of-4-1", 1)]
)
def test_a_shard_is_a_number_or_a_pod_s_name(text, index):
    assert read_shard(text) == index


@pytest.mark.parametrize(
    "text", ["", "-1", "1.5", "one", "host7", "streameval-", "web-5d78c9869d-x2x4q", "1/4"]
)
def test_nothing_else_is_taken_for_a_shard(text):
    with pytest.raises(ValueError, match="pod name"):
        read_shard(text)


@pytest.mark.parametrize(
    ("keywords", "cause"), [({"shard": 2, "shards": 2}, "from 0 to 1"), ({"shards": 2}, "needs --shard")]
)
def test_a_shard_must_be_one_of_the_total(keywords, cause):
    with pytest.raises(UserError, match=cause):
        from_keywords("run", **keywords).own_shard()


@pytest.mark.parametrize(
    ("keywords", "filters"),
    [
        ({"shards": 4}, [("shards/4/1/#", 1)]),
        ({}, [("shards/+/1/#", 1)]),
        (
            {"shards": 4, "price_fields": "time=@arrival"},
            [("shards/4/1/prices/#", 0), ("shards/4/1/forecasts/#", 1)],
        ),
    ],
)
def test_one_subscription_serves_unless_the_topics_differ_in_qos(keywords, filters):
    settings = from_keywords("run", shard=1, **keywords)
    assert settings.own_shard().subscriptions(settings.subscriptions()) == filters
