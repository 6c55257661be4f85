import asyncio

from sojourn.service.call_queue import CallQueue


def test_waiting_calls_run_in_order_and_each_gets_its_own_answer_or_error():
    order = []

    async def ask(queue, number):
        await asyncio.sleep(number // 5 / 1000)
        return await queue.take(lambda: (order.append(number), 12 // (number % 3))[1])

    async def crowd():
        queue = CallQueue()
        return await asyncio.gather(*(ask(queue, number) for number in range(20)), return_exceptions=True)

    answers = asyncio.run(crowd())
    assert order == list(range(20))
    assert answers[1::3] == [12] * 7
    assert answers[2::3] == [6] * 6
    assert all(isinstance(answer, ZeroDivisionError) for answer in answers[::3])
