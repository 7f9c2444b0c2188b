"""Language models behind one interface. HTTP and provider code is imported on first use."""

from rabbet.models.embeddings import embed
from rabbet.models.message_json import messages_from_json, messages_to_json
from rabbet.models.messages import (
    AssistantMessage,
    Call,
    Citation,
    Compaction,
    Media,
    Message,
    Native,
    RequestSize,
    ToolMessage,
    UserMessage,
)
from rabbet.models.model import (
    Arguments,
    Delta,
    FinishReason,
    Model,
    ModelError,
    ModelUnavailable,
    Reasoning,
    Reply,
    Request,
    Reset,
    Settings,
    Text,
    ToolSpec,
    Usage,
    name_of,
    portable_name,
)
from rabbet.models.prices import cost_of, set_price, unpriced
from rabbet.models.providers import register_provider
from rabbet.models.resolve import default_model_name, endpoint_model, resolve_model
from rabbet.models.scripted import ScriptedModel, call, submit
from rabbet.models.search import WebSearch
from rabbet.models.secrets import provider_key_variables, redact

__all__ = [
    "Arguments",
    "AssistantMessage",
    "Call",
    "Citation",
    "Compaction",
    "Delta",
    "FinishReason",
    "Media",
    "Message",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "Native",
    "Reasoning",
    "Reply",
    "Request",
    "RequestSize",
    "Reset",
    "ScriptedModel",
    "Settings",
    "Text",
    "ToolMessage",
    "ToolSpec",
    "Usage",
    "UserMessage",
    "WebSearch",
    "call",
    "cost_of",
    "default_model_name",
    "embed",
    "endpoint_model",
    "messages_from_json",
    "messages_to_json",
    "name_of",
    "portable_name",
    "provider_key_variables",
    "redact",
    "register_provider",
    "resolve_model",
    "set_price",
    "submit",
    "unpriced",
]
