"""The methods of `Store`, in a base class for each subject.

Each method hands a piece of SQL work to the writing or the reading thread.
"""
