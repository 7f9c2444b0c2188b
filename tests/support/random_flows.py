"""Seeded flows that use every block, with shared memory, ledgers and fail-fast."""

import itertools
import json
import re

ANSWER = {"n": "integer", "flag": "boolean", "kind": "a | b", "items": ["string"]}
TOOLS = '''
    @tool
    def double(n: int) -> int:
        """Double."""
        return n * 2
'''


class Sight:
    """The addresses that a node may use, by their type, and the blocks around it."""

    def __init__(self, **given):
        self.__dict__.update(any=[], int=[], bool=[], kind=[], list=[], scopes=[], ledgers=[])
        self.__dict__.update(given)

    def plus(self, **more):
        return Sight(**{name: [*have, *more.get(name, ())] for name, have in vars(self).items()})


class RandomFlow:
    """With `careless`, some addresses are misspelt, of the wrong type, or out of sight.

    With `computes`, it has expressions, `value` nodes, `when` and `gather`.
    """

    def __init__(self, rng, *, careless=0.0, catches=0.2, computes=False):
        self.computes = computes
        self.rng = rng
        self.careless = careless
        self.catches = catches
        self.ids = (f"n{number}" for number in itertools.count(1))
        self.ever = []

    def write(self, project, depth=2):
        project.tools(TOOLS)
        project.flow("- { id: in1, agent: a, memory: flow, reads: [input] }", "callee")
        sight = Sight(any=["input"], int=["input.n"], list=["input.items"], scopes=["flow"])
        nodes, _ = self.sequence(sight, depth, most=3)
        written = "\n".join(f"- {json.dumps(node)}" for node in nodes)
        # Unquoted keys and ids, by which `Project.flow` finds the agent nodes.
        written = re.sub(r'"id": "(\w+)", "([\w-]+)"', r"id: \1, \2", written)
        return project.flow(written, input="{ n: integer, items: [string] }")

    def pick(self, addresses):
        self.ever += addresses
        if self.rng.random() >= self.careless:
            return self.rng.choice(addresses)
        address = self.rng.choice(self.ever)
        return self.rng.choice([address, address + "x", address + ".n", address.partition(".")[0]])

    def int(self, sight):
        if not self.computes or self.rng.random() < 0.3:
            return self.pick(sight.int)
        n, m, items = self.pick(sight.int), self.pick(sight.int), self.pick(sight.list)
        forms = [3, f"{n} + {m} / 2", f"{n} > 2 ? {m} % 3 : -1", f"{items}.map(x, size(x)).sum()"]
        return self.rng.choice([*forms, f"[{n}, {m}].sort()[0]", f"{{'k': {n}}}.k"])

    def list(self, sight):
        items = self.pick(sight.list)
        if not self.computes:
            return items
        forms = [items, [], ["'x'"], f"{items}.filter(x, x != 'x')", f"{items}.map(x, x + '!')"]
        return self.rng.choice([*forms, f"[string({self.pick(sight.int)})]"])

    def value(self, id, sight, _):
        if self.rng.random() < 0.4:
            return {"value": self.int(sight)}, {"int": [f"{id}.output"]}
        kind = f"{self.condition(sight)} ? 'a' : 'b'"
        value = {
            "n": self.int(sight),
            "kind": kind,
            "items": self.list(sight),
            "rest": self.pick(sight.any),
        }
        fields = {"int": "n", "kind": "kind", "list": "items"}
        return {"value": value}, {t: [f"{id}.output.{f}"] for t, f in fields.items()}

    def condition(self, sight):
        tests = [f"{self.pick(sight.int)} > 2", f"size({self.pick(sight.list)}) == 1"]
        tests += [self.pick(sight.bool)] * 3 if sight.bool else []
        tests += [f'{self.pick(sight.kind)} == "a"'] if sight.kind else []
        return self.rng.choice([" && ", " || "]).join(
            self.rng.sample(tests, self.rng.randint(1, 2))
        )

    def sequence(self, sight, depth, most=2):
        nodes = []
        for _ in range(self.rng.randint(1, most)):
            leaves = [
                self.agent,
                self.agent,
                self.agent,
                self.tool,
                self.call,
                *[self.value] * 3 * self.computes,
            ]
            blocks = [self.choice, self.parallel, self.parallel, self.map, self.loop, self.loop]
            make = self.rng.choice(blocks if depth and self.rng.random() < 0.7 else leaves)
            id = next(self.ids)
            keys, gives = make(id, sight, depth - 1)
            if self.rng.random() < self.catches:
                keys["on-fail"] = "continue"
            if self.computes and self.rng.random() < 0.15:
                keys["when"], gives = self.condition(sight), {}
                nodes.append({"id": id, **keys})
                sight = sight.plus(bool=[f"has({id}.output)"])
                continue
            nodes.append({"id": id, **keys})
            sight = sight.plus(**gives).plus(any=[id], bool=[f"{id}.ok"])
        return nodes, sight

    def agent(self, id, sight, _):
        keys = {"agent": self.rng.choice("ab")}
        if sight.kind and self.rng.random() < 0.2:
            keys = {"agent-from": self.pick(sight.kind), "among": ["a", "b"]}
        keys |= {
            "reads": [self.pick([at for at in sight.any + sight.int if "(" not in at])],
            "retry": self.rng.randint(0, 1),
        }
        if self.rng.random() < 0.6:
            keys["memory"] = self.rng.choice(sight.scopes)
        if sight.ledgers and self.rng.random() < 0.6:
            verdict = self.rng.choice(sight.ledgers)
            return keys | {"verdict": verdict}, {"bool": [f"{id}.output.approved"]}
        if self.rng.random() < 0.3:
            return keys, {}
        fields = {"int": "n", "bool": "flag", "kind": "kind", "list": "items"}
        return keys | {"output": ANSWER}, {t: [f"{id}.output.{f}"] for t, f in fields.items()}

    def tool(self, id, sight, _):
        return {"tool": "double", "args": {"n": self.int(sight)}}, {"int": [f"{id}.output"]}

    def call(self, _, sight, __):
        return {"flow": "callee", "input": self.pick(sight.any)}, {}

    def choice(self, id, sight, depth):
        inside = sight.plus(scopes=[id])
        case = {"when": self.condition(sight), "do": self.sequence(inside, depth)[0]}
        default = self.sequence(inside, depth)[0] if self.rng.random() < 0.5 else []
        return {"choice": [case], "default": default}, {"any": [f"{id}.output.case"]}

    def parallel(self, id, sight, depth):
        branches = {name: self.sequence(sight.plus(scopes=[id]), depth)[0] for name in ("l", "r")}
        keys = {"parallel": branches, "fail-fast": self.rng.random() < 0.5}
        return keys, {"bool": [f"{id}.output.l.ok"]}

    def map(self, id, sight, depth):
        keys = self.rng.choice([{"map": ["x", "y"]}, {"map-from": self.list(sight), "max": 2}])
        keys |= {"concurrency": self.rng.randint(1, 2), "fail-fast": self.rng.random() < 0.5}
        if self.computes:
            keys["concurrency"] = "input.n"
        inside = self.with_ledger(id, keys, sight.plus(any=["item"], scopes=[id]))
        return keys | {"do": self.sequence(inside, depth)[0]}, {}

    def loop(self, id, sight, depth):
        keys = {}
        inside = self.with_ledger(id, keys, sight.plus(int=[f"{id}.carry"], scopes=[id]))
        if self.computes:
            inside = inside.plus(int=[f"{id}.gathered.sum()"])
        body, after = self.sequence(inside, depth)
        if "reads" in body[0]:
            body[0]["reads"].append(f"{id}.previous.{body[-1]['id']}")
        ended = [address for address in after.int if address != f"{id}.carry"]
        carry = {"first": self.pick(sight.int), "next": self.pick(ended)}
        if self.computes:
            carry, keys["gather"] = (
                {"first": self.int(sight), "next": self.int(after)},
                self.int(after),
            )
        keys = {"loop": self.condition(after), "max": 2, "carry": carry, "do": body, **keys}
        return keys, {"int": [f"{id}.output.iterations"], "any": [f"{id}.output.last"]}

    def with_ledger(self, id, keys, sight):
        if self.rng.random() < 0.3:
            return sight
        keys["ledger"] = id
        return sight.plus(ledgers=[id], any=[f"{id}.ledger"])


def random_answer(rng):
    items = ["x", "y"][: rng.randint(0, 2)]
    return {
        "n": rng.randint(0, 5),
        "flag": rng.random() < 0.6,
        "kind": rng.choice("ab"),
        "items": items,
    }


def random_verdict(rng):
    return {
        "approved": rng.random() < 0.7,
        "remarks": f"remark {rng.randint(0, 99)}",
        "raised": [f"mend {rng.randint(0, 99)}"] * rng.randint(0, 1),
        "resolved": [{"id": f"o{rng.randint(1, 3)}", "how": "addressed"}],
    }
