"""Scores the general presets on suite.toml, from random play (0) to the best known result (1).

A run that is in the folder already is not repeated. Times are CPU seconds, of a run's every process.
"""

import argparse
import csv
import dataclasses
import importlib
import json
import pathlib
import resource
import statistics
import subprocess
import time

import tomllib

HERE = pathlib.Path(__file__).parent
BASELINE_EPISODES = 50


@dataclasses.dataclass
class Problem:
    env: str
    half: str
    steps: int
    random: float
    best: float
    reward_unit: float | None = None

    @property
    def name(self):
        return self.env.rpartition(":")[2].replace("/", "-")

    def score(self, mean_return):
        return (mean_return / (self.reward_unit or 1) - self.random) / (self.best - self.random)


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def remembered(path, compute):
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def train(options, problem, algorithm, seed):
    """The last policy's score, the run's seconds, and the share of its steps and the score at each evaluation."""
    folder = options.out / "-".join([problem.name, algorithm, options.preset, *options.set, str(seed)])
    command = [options.tallow, "train", algorithm, problem.env, "--preset", options.preset, "--threads", "1"]
    command += ["--steps", str(problem.steps), "--seed", str(seed), "--out", folder, "--set", "checkpoint_freq=0"]
    command += [word for setting in options.set for word in ("--set", setting)]
    command += ["--wrapper", f"rescaled:Rescaled(reward_unit={problem.reward_unit})"] if problem.reward_unit else []

    def run():
        before = cpu_seconds_of_children()
        done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
        return cpu_seconds_of_children() - before

    seconds = remembered(folder.with_name(f"{folder.name}.json"), run)
    with open(folder / "progress.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["eval/mean_reward"]]
    curve = [
        (float(row["time/total_timesteps"]) / problem.steps, problem.score(float(row["eval/mean_reward"])))
        for row in rows
    ]
    return problem.score(json.loads((folder / "summary.json").read_text())["mean_return"]), seconds, curve


def make(problem):
    import gymnasium
    from rescaled import Rescaled

    name = problem.env.removeprefix("gym:")
    if name.startswith("MinAtar"):
        importlib.import_module("minatar.gym").register_envs()
    env = gymnasium.make(name)
    if "MiniGrid" in name:
        env = importlib.import_module("minigrid.wrappers").ImgObsWrapper(env)
        env = gymnasium.wrappers.FlattenObservation(env)
    return Rescaled(env, problem.reward_unit) if problem.reward_unit else env


def stable_baselines3(problem):
    """The score of its default PPO on seed 0, and the seconds of `learn` alone."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    model, before = PPO("MlpPolicy", make(problem), seed=0, device="cpu"), time.process_time()
    model.learn(problem.steps)
    seconds = time.process_time() - before
    return problem.score(float(evaluate_policy(model, model.get_env(), BASELINE_EPISODES)[0])), seconds


def share_of_time(runs, score, seconds):
    """The median run's seconds up to its first evaluation at `score`, as a share of these `seconds`."""
    reached = [next((share * own for share, now in curve if now >= score), float("inf")) for _, own, curve in runs]
    return statistics.median(reached) / seconds


def interquartile_mean(values):
    cut = len(values) // 4
    return statistics.mean(sorted(values)[cut : len(values) - cut])


def report(options, problems, algorithm):
    scores, shares = [], []
    for problem in problems:
        runs = [train(options, problem, algorithm, seed) for seed in options.seeds]
        own, seconds = [run[0] for run in runs], statistics.mean(run[1] for run in runs)
        scores += own
        line = f"{algorithm} {problem.name}: {statistics.mean(own):.2f} ({' '.join(f'{x:.2f}' for x in own)})"
        line += f" in {seconds:.1f} s"
        if options.baseline:
            theirs = remembered(options.out / f"{problem.name}-sb3.json", lambda at=problem: stable_baselines3(at))
            shares.append(share_of_time(runs, *theirs))
            line += f"; Stable-Baselines3 {theirs[0]:.2f} in {theirs[1]:.0f} s, reached in {shares[-1]:.2f} of that"
        print(line, flush=True)
    median = f"; median share of the time {statistics.median(shares):.2f}" if shares else ""
    print(f"{algorithm}: interquartile mean {interquartile_mean(scores):.2f}{median}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=["tune", "report"])
    parser.add_argument("--out", type=lambda path: pathlib.Path(path).absolute(), required=True)
    parser.add_argument("--algorithms", nargs="+", default=["auto"])
    parser.add_argument("--only", nargs="+", help="the names of some environments")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="in place of each environment's own")
    parser.add_argument("--preset", default="general")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--baseline", action="store_true", help="compare with Stable-Baselines3's default PPO")
    parser.add_argument("--tallow", default="tallow", help="the program")
    options = parser.parse_args()

    problems = [Problem(**entry) for entry in tomllib.loads((HERE / "suite.toml").read_text())["problem"]]
    problems = [one for one in problems if one.half == options.half and one.name in (options.only or [one.name])]
    if options.steps:
        options.out /= f"{options.steps}-steps"
        problems = [dataclasses.replace(problem, steps=options.steps) for problem in problems]
    options.out.mkdir(parents=True, exist_ok=True)
    for algorithm in options.algorithms:
        report(options, problems, algorithm)


if __name__ == "__main__":
    main()
