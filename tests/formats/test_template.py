"""What a template fills in by itself, and when a cell is a whole URL."""

import json
import uuid

from scheduler.formats.template import Template
from scheduler.model.inputs import Recipe


def test_a_job_has_one_uuid_wherever_it_is_used_and_the_next_job_has_another():
    recipe = Recipe(url="http://localhost/{{$uuid}}", body='{"key": "{{$uuid}}", "n": {{$seq}}}')
    template = Template(recipe)
    jobs = [template.apply({}) for _ in range(2)]
    keys = [str(uuid.UUID(job.url.rpartition("/")[2])) for job in jobs]
    assert keys[0] != keys[1]
    assert [json.loads(job.content()) for job in jobs] == [
        {"key": keys[0], "n": 1},
        {"key": keys[1], "n": 2},
    ]
    assert template.varies and not template.columns


def test_only_a_cell_that_begins_the_url_is_left_unescaped():
    template = Template(Recipe(url="{{ site }}/items/{{name}}"))
    job = template.apply({"site": "http://localhost/v1", "name": "a/b c"})
    assert job.url == "http://localhost/v1/items/a%2Fb%20c"
