import threading
import traceback

import pytest
import tallow
from tallow import A2C, PPO
from toys import SMALL, Counter, same


def failing():
    env = Counter()
    env.fails_at = 8
    return env


@pytest.mark.parametrize("more", [{}, {"n_envs": 2, "env_copies": "shared"}])
def test_an_exception_in_an_environment_arrives_as_itself_and_the_model_goes_on(more):
    model = A2C("MlpPolicy", failing, **more)
    with pytest.raises(LookupError, match="the simulator is down") as caught:
        model.learn(100)
    assert 'raise LookupError("the simulator is down")' in "".join(traceback.format_exception(caught.value))
    assert model.num_timesteps == 7 * model.n_envs
    model.save("model")
    model.get_env().set_attr("fails_at", None)
    assert model.learn(30, reset_num_timesteps=False).num_timesteps >= 37


@pytest.mark.parametrize("step", [20, 32])
def test_an_exception_in_a_callback_loses_nothing(step):
    def fail(model):
        if model.num_timesteps == step:
            raise KeyboardInterrupt

    broken, whole = (PPO("MlpPolicy", "CartPole-v1", seed=0, **SMALL["PPO"]) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        broken.learn(96, fail)
    assert same(broken.learn(96 - step, reset_num_timesteps=False), whole.learn(96))


def test_ctrl_c_ends_an_update_or_an_evaluation_that_would_never_end(script):
    printed = script("""
        import os, signal, threading, tallow

        # A shell's background jobs start with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = tallow.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=10**9, learning_rate=1e-9)
        for work in (
            lambda: model.learn(64),
            lambda: tallow.evaluate(model, "CartPole-v1", 10**6, env_args={"max_episode_steps": 10**5}) and work(),
            lambda: tallow.train("CartPole-v1", "ppo", 10**12, out="run"),
        ):
            # The timer's thread runs only if the interpreter is free.
            threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                work()
            except KeyboardInterrupt:
                model.save("model")
                print("interrupted")
        print(os.path.exists("run/checkpoint/state.bin"))
    """)
    assert printed.split() == ["interrupted"] * 3 + ["True"]


def test_two_threads_train_two_models_as_one_thread_does():
    models = [tallow.DQN("MlpPolicy", "CartPole-v1", seed=0) for _ in range(3)]
    threads = [threading.Thread(target=model.learn, args=(2000,)) for model in models[:2]]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        models[0].predict([0.0] * 4)
        threads[0].join(0.001)
    assert same(models[0], models[2].learn(2000)) and same(models[1], models[2])


def test_children_can_use_a_model_that_has_trained(script):
    printed = script("""
        import multiprocessing, tallow

        def work(model):
            model.set_env("Pendulum-v1")
            model.learn(110)
            del model

        if __name__ == "__main__":
            model = tallow.SAC("MlpPolicy", "Pendulum-v1").learn(110)
            workers = tallow.A2C("MlpPolicy", "CartPole-v1", n_envs=2).learn(10)
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=work, args=(model,))
                child.start()
                child.join()
                print(child.exitcode, workers.learn(10).num_timesteps)
    """)
    assert printed.split() == ["0", "10"] * 2
