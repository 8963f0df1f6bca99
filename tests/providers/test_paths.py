"""Each base URL that a provider publishes, with the paths that jobs bring."""

import pytest

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.model.settings import settings_from
from scheduler.model.spec import spec_from
from scheduler.providers.presets import provider_presets

AZURE, GOOGLE = "https://r.openai.azure.com", "https://generativelanguage.googleapis.com"
OLLAMA, PROXY = "http://localhost:11434", "http://proxy.test"
# The server, the endings of its base URLs, and where it has OpenAI's endpoints.
PUBLISHED = [
    ("openai", "https://api.openai.com", ["", "/v1"], "/v1"),
    ("anthropic", "https://api.anthropic.com", ["", "/v1"], "/v1"),
    ("azure", AZURE, ["", "/openai", "/openai/v1"], "/openai/v1"),
    ("azure", "https://r.services.ai.azure.com", ["", "/openai/v1"], "/openai/v1"),
    ("azure", "https://r.cognitiveservices.azure.com", ["", "/openai/v1"], "/openai/v1"),
    ("gemini", GOOGLE, ["", "/v1beta", "/v1beta/openai"], "/v1beta/openai"),
    ("groq", "https://api.groq.com", ["", "/openai", "/openai/v1"], "/openai/v1"),
    ("openrouter", "https://openrouter.ai", ["/api", "/api/v1"], "/api/v1"),
    ("ollama", OLLAMA, ["", "/api", "/v1"], "/v1"),
]
OWN_CHAT_PATHS = {"anthropic": "/v1/messages", "ollama": "/api/chat"}


def url_of(provider, base_url, path):
    lane = {"base_url": base_url} | ({"provider": provider} if provider else {})
    spec = spec_from({"url": path})
    Router(settings_from({"lanes": {"a": lane}}), Secrets(), {}).admit(spec)
    return spec.url


@pytest.mark.parametrize(("provider", "server", "endings", "root"), PUBLISHED)
def test_every_published_base_url_leads_to_the_same_endpoint(provider, server, endings, root):
    chat = OWN_CHAT_PATHS.get(provider, f"{root}/chat/completions")
    for ending in endings:
        # Behind a proxy, only the ending shows how deep the base URL goes.
        for host, slash in [(server, ""), (server, "/"), *([(PROXY, "/")] if ending else [])]:
            base_url = host + ending + slash
            assert url_of(provider, base_url, provider_presets()[provider].chat_path) == host + chat
            for endpoint in ("/chat/completions", "/embeddings", "/responses?a=1"):
                assert url_of(provider, base_url, f"/v1{endpoint}") == host + root + endpoint
        for other in (None, "openai-compatible"):
            assert url_of(other, server + ending, "/v1/embeddings") == f"{server}{root}/embeddings"


@pytest.mark.parametrize(
    ("provider", "base_url", "path", "expected"),
    [
        ("azure", AZURE, "/chat/completions", f"{AZURE}/openai/v1/chat/completions"),
        (
            "azure",
            f"{AZURE}/openai/deployments/d?api-version=1",
            "/openai/v1/chat/completions",
            f"{AZURE}/openai/deployments/d/chat/completions?api-version=1",
        ),
        (
            "azure",
            f"{AZURE}/openai/v1/",
            "/openai/deployments/d/embeddings",
            f"{AZURE}/openai/deployments/d/embeddings",
        ),
        (None, f"{PROXY}/v1beta/openai/", "/v1/models", f"{PROXY}/v1beta/openai/models"),
        (None, f"{PROXY}/x/v1", "/v1/users", f"{PROXY}/x/v1/users"),
    ],
)
def test_other_shared_parts_are_said_once(provider, base_url, path, expected):
    assert url_of(provider, base_url, path) == expected


@pytest.mark.parametrize(
    ("provider", "base_url", "path"),
    [
        ("gemini", GOOGLE, "/v1/models/m:generateContent"),
        ("gemini", f"{GOOGLE}/v1beta", "/models/m:generateContent"),
        ("azure", f"{AZURE}/openai/deployments/d", "/chat/completions?api-version=1"),
        ("azure", "https://r.services.ai.azure.com/models", "/chat/completions"),
        ("azure", PROXY, "/v1/chat/completions"),
        ("groq", PROXY, "/v1/chat/completions"),
        ("ollama", f"{PROXY}/api", "/chat/completions"),
        ("github", "https://api.github.com", "/responses"),
        (None, f"{PROXY}/users", "/users/1"),
        (None, f"{PROXY}/v1", "/v10/a"),
    ],
)
def test_any_other_path_is_added_as_it_is(provider, base_url, path):
    assert url_of(provider, base_url, path) == base_url + path
