"""The package's own tests again, with the wheels, on the oldest and the newest Python."""

import inspect
from collections.abc import Callable

import pytest
import test_actors_calls as calls
import test_actors_lives as lives
import test_actors_shipping as shipping
import test_parl as parl
import test_python_jobs as jobs
import test_python_jobs_function as function
from harness import Covey
from pools import Pools
from wheels import WHEEL_OF, use_python

# Those that depend most on the interpreter, and need no other package.
TESTS = [
    calls.test_an_exception_is_its_own_type_too_and_leaves_the_actor_alive,
    calls.test_futures_pipeline_and_can_be_waited_for,
    lives.test_handles_and_values_live_while_anybody_has_them,
    lives.test_child_processes_make_actors_whether_or_not_the_parent_connected,
    shipping.test_a_class_whose_globals_cannot_be_pickled_comes_from_its_script,
    shipping.test_a_scripts_definitions_and_settings_hold_in_its_actors,
    parl.test_without_waiting_the_next_call_raises_the_failure,
    parl.test_an_actor_runs_the_script_up_to_its_class_among_the_shipped_files,
    parl.test_other_names_and_exceptions_are_those_of_an_installed_parl,
    jobs.test_a_file_a_dict_and_typed_objects_are_the_same_job,
    jobs.test_why_a_job_waits_and_why_it_failed,
    function.test_a_function_runs_on_this_machine,
    function.test_a_notebook_gets_output_tracebacks_and_its_own_classes,
]


@pytest.mark.parametrize("test", TESTS, ids=lambda test: test.__name__.removeprefix("test_"))
@pytest.mark.parametrize("version", WHEEL_OF)
def test_on_another_python(covey: Covey, version: str, test: Callable[..., None]) -> None:
    use_python(covey, version)
    test(Pools(covey) if "pools" in inspect.signature(test).parameters else covey)


@pytest.mark.parametrize("version", WHEEL_OF)
def test_large_buffers_cross_on_another_python(covey: Covey, version: str) -> None:
    use_python(covey, version)
    Pools(covey).run(
        f"""
        import pickle
        assert sys.version.startswith("{version}.")
        data = bytearray(os.urandom(1 << 20))
        assert Actor().call(bytes, pickle.PickleBuffer(data)) == data
        """
    )
