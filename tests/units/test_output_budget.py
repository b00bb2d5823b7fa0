import asyncio

from labrun_web.live.output_budget import OutputBudget


def test_an_account_in_debt_waits_except_for_little_and_holds_up_no_other():
    async def served():
        budget, done = OutputBudget(), []
        budget.charge("flooding", 3600)

        def spend(account, name, **options):
            return budget.spend(account, name, lambda: done.append(name), **options)

        waiting = asyncio.create_task(spend("flooding", "table"))
        await spend("flooding", "prompt", is_small=True)
        await asyncio.gather(spend("other", "plot"), spend("other", "plot"))
        waiting.cancel()
        return done

    assert asyncio.run(served()) == ["prompt", "plot"]
