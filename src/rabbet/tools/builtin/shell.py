"""The built-in `bash` tool. Without a sandbox, a command can do whatever the user can."""

from typing import Any

from rabbet.errors import Refused
from rabbet.tools.builtin.results import MAX_BYTES
from rabbet.tools.decorator import tool
from rabbet.tools.tool import Context, ToolError
from rabbet.workspace import run_script


@tool
async def bash(context: Context[Any], command: str, timeout: float = 120) -> str:
    """Run a command with bash in the working tree, and get what it printed.

    Each call is a new shell with no input. What it leaves in the background is killed.

    Args:
        command: The command, of one line or many.
        timeout: The seconds after which it is killed.
    """
    if not timeout > 0:
        raise ToolError(f"`timeout` is {timeout:g}. Give seconds above 0, or leave it out.")
    try:
        ran = await run_script(
            command, context.tree, timeout, keep=MAX_BYTES, sandbox=context.sandbox
        )
    except Refused as refusal:
        raise ToolError(str(refusal)) from None
    output = ran.output or "[No output.]"
    if ran.cut:
        cure = "For the rest, send the output to a file and read that."
        output = f"[Cut to the last {MAX_BYTES:,} bytes. {cure}]\n{output}"
    if ran.timed_out:
        cure = "If it needs longer, raise `timeout`."
        raise ToolError(f"{output}\n[It timed out after {timeout:g} s and was killed. {cure}]")
    if ran.code:
        raise ToolError(f"{output}\n[Exit status {ran.code}.]")
    return output


bash.exclusive = True
