"""Programs in C++. Each function's comment gives the cause, as the program's source has it."""

from trial.session import Session, steps
from trial.sources import conda, debian_source
from trial.verdict import Trial

# As one file it compiles several times faster. Only deps_log.cc has names that clash.
NINJA_BUILD = """
    files=$(ls src/*.cc | grep -Ev 'test|bench|win32|browse|deps_log|[.]in[.]')
    printf '#include "%s"\\n' $files >all.cc
    g++ -g -O1 -w -I. all.cc src/deps_log.cc -o ninja"""


def ninja(session: Session) -> None:
    """Each edge of a manifest has long flags. `ParseEdge` has `BindingEnv::AddBinding` copy them
    into `bindings_`, of the edge's `env_`. The edges are in the state of `ninja`, a local."""
    program = debian_source("ninja-build", NINJA_BUILD) / "ninja"
    for part in range(200):
        edges = (f"build {part}/{it}.o: cc {part}/{it}.c\n flags = $all\n" for it in range(100))
        session.write(f"{part}.ninja", "".join(edges))
    parts = "".join(f"subninja {part}.ninja\n" for part in range(200))
    rule = "rule cc\n command = cc $flags $in\n"
    session.write("build.ninja", f"all = {'-Wall ' * 300}\n{rule}{parts}")
    session.run(program, "-t", "targets", "all")


def cmake(session: Session) -> None:
    """A script sets ever more variables. `cmSetCommand` has the helpers that many commands share
    copy each value into the state of `cm`, a local of `do_cmake`, which may be inlined into
    `main`."""
    script = """
        string(REPEAT "v" 2000 value)
        foreach(step RANGE 19)
            foreach(number RANGE 199)
                set(variable_${step}_${number} "${value}")
            endforeach()
            execute_process(COMMAND sleep 0.1)
        endforeach()"""
    session.write("grow.cmake", script)
    session.run(conda("cmake=4.4.4") / "bin/cmake", "-P", "grow.cmake")


def minisat(session: Session) -> None:
    """A formula has many long clauses. `Solver::addClause_` puts each into the arena `ca`, which is
    one block that grows. The solver is `S`, a local of `main`."""
    sources = "minisat/core/*.cc minisat/utils/*.cc"
    macros = "-DNDEBUG -D__STDC_FORMAT_MACROS -D__STDC_LIMIT_MACROS"
    build = f"g++ -g -O1 -w -fpermissive {macros} -I. -Iminisat {sources} -lz -o solver"
    clauses = (" ".join(map(str, range(1, 51))) + " 0\n") * 7500
    program = debian_source("minisat2", build) / "solver"
    session.run(program, text=(clauses for _ in steps()), status=10)


TRIALS = [
    Trial(
        "ninja",
        ninja,
        r"BindingEnv::AddBinding \S*eval_env\.cc:31|\S*::ParseEdge \S*:315 .*via \S*AddBinding",
        r"Edge\.env_ .*BindingEnv\.bindings_",
        slow=True,
    ),
    Trial(
        "cmake",
        cmake,
        r"cmSetCommand\b.* via cmMakefile::AddDefinition",
        r"^[^>]*\b(do_cmake|main)\b",
        slow=True,
    ),
    Trial("minisat", minisat, r"Minisat::Solver::addClause_ \S*Solver\.cc:154", r"\bS\.ca\b"),
]
