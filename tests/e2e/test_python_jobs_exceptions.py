"""An exception that crosses processes arrives as itself, or as the nearest thing that can."""

from harness import Covey


def test_exceptions_keep_their_type_message_and_fields(covey: Covey) -> None:
    covey.python(
        """
        import dataclasses, json, pickle, random, subprocess, threading, urllib.error, cloudpickle
        from covey._travel import pack, unpack

        class Remote(Exception): pass
        class Odd(KeyError):
            def __init__(self, *, a):
                built.append(a)
                super().__init__(f"no {a}")
                self.a = a
        class Slotted(OSError):
            __slots__ = ("a",)
            def __new__(cls, a): return super().__new__(cls, 2, "gone", "file")
            def __init__(self, a): self.a = a
        @dataclasses.dataclass(frozen=True)
        class Frozen(Exception):
            a: object
        built = []
        makers = [
            lambda v: Odd(a=v), Slotted, Frozen, ValueError, StopIteration, SystemExit, MemoryError,
            lambda v: OSError(13, "denied", str(v), None, "other"),
            lambda v: BlockingIOError(11, "later", 3),
            lambda v: ImportError("none", name=str(v), path="p"),
            lambda v: SyntaxError("bad", ("f.py", 1, 2, str(v))),
            lambda v: UnicodeDecodeError("utf-8", b"\\xff", 0, 1, str(v)),
            lambda v: json.JSONDecodeError("bad", str(v), 0),
            lambda v: subprocess.CalledProcessError(3, ["x"], output=v),
            lambda v: urllib.error.URLError(str(v)),
            lambda v: ExceptionGroup("both", [Odd(a=v), Slotted(v)]),
        ]
        fields = "a errno filename filename2 characters_written code value name lineno pos output"
        def face(error):
            inner = [face(member) for member in getattr(error, "exceptions", ())]
            found = [getattr(error, name, "unset") for name in fields.split()]
            return str(error), repr(error.args), found, inner

        chance = random.Random(7)
        for make in makers * 8:
            error = original = make(chance.choice([None, 0, "", "é\\n'", (1, 2), {"k": [b""]}]))
            calls, is_remote = len(built), False
            for _ in range(chance.randint(1, 4)):
                if is_remote and chance.random() < 0.5:
                    error = pickle.loads(pickle.dumps(error))
                else:
                    bases = chance.choice([(), (Remote,)])
                    error, is_remote = unpack(pack(error), bases), is_remote or bool(bases)
                assert isinstance(error, type(original)) and isinstance(error, Remote) == is_remote
                assert face(error) == face(original), (face(error), face(original))
            assert len(built) == calls
        assert len({type(unpack(pack(KeyError(n)), (Remote,))) for n in range(2)}) == 1

        class Mute(ValueError):
            def __str__(self): raise TypeError
        class Final(LookupError):
            def __init_subclass__(cls): raise TypeError
        class Wide(OSError): pass
        def refuse(data): raise ImportError
        lock = threading.Lock()
        for error, bases, loads, kind, text in [
            (Odd(a=lock), (Remote,), pickle.loads, KeyError, "Odd: 'no <unlocked"),
            (Slotted(1), (), refuse, OSError, "Slotted: [Errno 2] gone: 'file'"),
            (b"\\xff".decode, (), refuse, UnicodeError, "invalid start byte"),
            (Final("last"), (Remote,), pickle.loads, LookupError, "last"),
            (Frozen(lock), (), pickle.loads, RuntimeError, "Frozen: <unlocked"),
            (Frozen(lock), (Remote,), pickle.loads, Remote, "Frozen: <unlocked"),
            (SyntaxError("clash"), (Wide,), pickle.loads, Wide, "SyntaxError: clash"),
        ]:
            try:
                raise (error() if callable(error) else error) from None
            except Exception as caught:
                rebuilt = unpack(pack(caught), bases, loads)
            assert all(isinstance(rebuilt, it) for it in (kind, *bases)), repr(rebuilt)
            assert text in str(rebuilt), str(rebuilt)
        assert type(unpack(pack(Mute()))) is Mute
        """
    )
