"""A model can say which class of a union it means."""

from dataclasses import dataclass, make_dataclass
from datetime import date
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, model_validator

from rabbet import Agent, workflow
from rabbet.models import ScriptedModel, submit
from rabbet.tools import submission, submit_tool
from rabbet.values import json_schema, mismatch, shape_of
from tests.support.calling import read_from


class Yes(BaseModel):
    why: str


class No(BaseModel):
    model_config = ConfigDict(extra="forbid")
    why: str


class Paid(BaseModel, strict=True, extra="forbid"):
    on: date


class Owed(Paid): ...


class Open(Yes, extra="allow"): ...


class Review(BaseModel):
    votes: list[Yes | No | None]


class Report(BaseModel):
    review: Review


@dataclass
class Start:
    type: date


@dataclass
class Stop:
    type: date
    note: str = ""


class All(BaseModel):
    of: "list[All | Some]"


class Some(BaseModel):
    of: "list[All | Some]"


All.model_rebuild()
Up, Down = (make_dataclass(name, [("value", int)]) for name in ("Up", "Down"))


@pytest.mark.parametrize(
    ("type", "meant"),
    [
        (Yes | No, No(why="x")),
        (Yes | No, Yes(why="x")),
        (Yes | No | int | None, No(why="x")),
        (Report, Report(review=Review(votes=[No(why="x"), None, Yes(why="x")]))),
        (dict[str, Start | Stop], {"a": Stop(date(2031, 1, 31))}),
        (All | Some, Some(of=[All(of=[Some(of=[])])])),
        (Paid | Owed, Owed(on=date(2031, 1, 31))),
        (Yes | Open, Open(why="x")),
        (Up | Down, Down(1)),
    ],
)
async def test_the_class_that_was_meant_is_the_answer(type, meant, project):
    jsonschema.validate(submission(meant, type), submit_tool(type).tool.spec.parameters)
    agent = Agent("a", output=type, model=ScriptedModel([submit(meant)] * 2))
    assert (await agent.prompt("Go")).output == (await agent.run("Go")).output == meant


async def test_a_workflow_gets_the_class_that_was_meant(project):
    judge = Agent("judge", output=Yes | No, model=ScriptedModel([submit(No(why="x"))]))

    @workflow
    async def decide() -> str:
        return type((await judge.prompt("Go")).output).__name__

    assert (await decide.run()).output == "No"


async def test_a_tool_gets_the_class_that_was_meant():
    def vote(choice: Yes | No):
        return [type(choice).__name__]

    assert await read_from(vote, {"choice": {"type": "No", "why": "x"}}) == ["No"]


def test_the_tag_may_be_left_out_only_if_one_class_fits():
    assert mismatch({"why": "x"}, Yes | No) == 'type: missing, expected one of "Yes", "No"'
    assert "type: expected" in mismatch({"type": "Maybe", "why": "x"}, Yes | No)
    assert shape_of(Start | Stop).accept({"type": "2031-01-31", "note": "n"}).note == "n"


def test_classes_that_differ_get_no_tag():
    cat, dog = (make_dataclass(name, [("kind", Literal[name])]) for name in ("cat", "dog"))
    fields = [list(each["properties"]) for each in json_schema(cat | dog | Yes)["anyOf"]]
    assert fields == [["kind"], ["kind"], ["why"]]


async def test_a_validator_does_not_see_the_added_field():
    class Keep(BaseModel):
        reason: str

        @model_validator(mode="before")
        @classmethod
        def has_only_its_own(cls, data):
            assert list(data) == ["reason"]
            return data

    class Drop(BaseModel):
        reason: str

    model = ScriptedModel([submit(Keep(reason="r"))])
    assert (await Agent("a", output=Keep | Drop, model=model).prompt("Go")).output == Keep(
        reason="r"
    )
