"""Runs programs. An exit code that the caller did not ask for is an error."""
import shlex
import subprocess

from . import ROOT


class CommandError(Exception):
    pass


def run(*words, exits=(0,), with_stderr=False, stdin="", env=None, timeout=600):
    """Returns what the program printed."""
    words = [str(word) for word in words]
    stderr = subprocess.STDOUT if with_stderr else subprocess.PIPE
    done = subprocess.run(words, cwd=ROOT, env=env, input=stdin, stdout=subprocess.PIPE, stderr=stderr, text=True,
                          errors="replace", timeout=timeout)
    if done.returncode not in exits:
        raise CommandError(f"{shlex.join(words)[:500]} exited {done.returncode}, and not one of {exits}:\n"
                           f"{done.stdout}{done.stderr or ''}")
    return done.stdout


class Daemon:
    """A program that runs until the end of a `with` block, or until stop()."""

    def __init__(self, words, log):
        self.log = log
        with open(log, "w") as output:
            self.process = subprocess.Popen([str(word) for word in words], cwd=ROOT, stdin=subprocess.DEVNULL,
                                            stdout=output, stderr=output)

    def output(self):
        return self.log.read_text(errors="replace")

    def stop(self):
        """Returns its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
