//! The callers that wait for a browser's Chrome to start. Each has its own patience, and none decides for another.

use std::{sync::Arc, time::Duration};

use tabmux_base::problem::{Code, Problem, Result};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::Reservation;
use crate::driver::MuxDriver;

pub(super) struct StartRequest {
    /// How long this caller gives each candidate to answer.
    pub patience: Duration,
    pub reservation: Reservation,
    pub reply: oneshot::Sender<Result<Started>>,
}

pub struct Started {
    pub driver: Arc<MuxDriver>,
    /// One caller is told that it has launched Chrome. It gets what the person should know of how that went.
    pub notices: Option<Vec<String>>,
}

pub(super) struct Waiters {
    requests: mpsc::UnboundedReceiver<StartRequest>,
    waiting: Vec<Waiter>,
    /// Keeps room for the Chrome from the first request until that Chrome has gone.
    pub reservation: Option<Reservation>,
}

struct Waiter {
    since: Instant,
    patience: Duration,
    reply: oneshot::Sender<Result<Started>>,
}

impl Waiter {
    fn answer(self, outcome: Result<Started>) {
        // A caller that has gone needs no answer.
        _ = self.reply.send(outcome);
    }
}

impl Waiters {
    pub fn new(requests: mpsc::UnboundedReceiver<StartRequest>) -> Self {
        Self {
            requests,
            waiting: Vec::new(),
            reservation: None,
        }
    }

    /// Waits for one more caller.
    pub async fn accept(&mut self) {
        let request = self.requests.recv().await;
        self.add(request.expect("the browser holds the sender, and its task holds the browser"));
    }

    /// Takes in the callers that have asked meanwhile.
    pub fn accept_queued(&mut self) {
        while let Ok(request) = self.requests.try_recv() {
            self.add(request);
        }
    }

    fn add(
        &mut self,
        StartRequest {
            patience,
            reservation,
            reply,
        }: StartRequest,
    ) {
        self.reservation = Some(reservation);
        self.waiting.push(Waiter {
            since: Instant::now(),
            patience,
            reply,
        });
    }

    /// Call when a candidate has been spawned. Each caller whose patience runs out gets an error, while others still
    /// wait. When that of the last one runs out, this returns it, and that caller stays for the next candidate.
    pub async fn until_all_give_up(&mut self) -> Duration {
        let spawned = Instant::now();
        let deadline = |waiter: &Waiter| waiter.since.max(spawned) + waiter.patience;
        loop {
            self.accept_queued();
            let Some(first_deadline) = self.waiting.iter().map(deadline).min() else {
                self.accept().await;
                continue;
            };
            if tokio::time::timeout_at(first_deadline, self.accept())
                .await
                .is_ok()
            {
                continue;
            }
            let now = Instant::now();
            if self.waiting.iter().all(|waiter| deadline(waiter) <= now) {
                return self
                    .waiting
                    .iter()
                    .map(|waiter| waiter.patience)
                    .max()
                    .unwrap_or_default();
            }
            for waiter in self
                .waiting
                .extract_if(.., |waiter| deadline(waiter) <= now)
            {
                let seconds = waiter.patience.as_secs_f32();
                waiter.answer(Err(Problem::new(
                    Code::ChromeFailed,
                    format!("Chrome did not answer within {seconds} seconds"),
                    "It is still starting, for others who wait longer. --wait allows more time.",
                )));
            }
        }
    }

    /// The first caller gets the `notices`, if there are any.
    pub fn succeed(&mut self, driver: &Arc<MuxDriver>, mut notices: Option<Vec<String>>) {
        for waiter in self.waiting.drain(..) {
            waiter.answer(Ok(Started {
                driver: driver.clone(),
                notices: notices.take(),
            }));
        }
    }

    pub fn fail(&mut self, problem: &Problem) {
        for waiter in self.waiting.drain(..) {
            waiter.answer(Err(problem.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_caller_whose_own_time_is_up_gets_an_error() {
        let (sender, requests) = mpsc::unbounded_channel();
        let ask = |seconds| {
            let (reply, outcome) = oneshot::channel();
            let request = StartRequest {
                patience: Duration::from_secs(seconds),
                reservation: Box::new(()),
                reply,
            };
            assert!(sender.send(request).is_ok());
            outcome
        };
        let mut waiters = Waiters::new(requests);
        let mut hasty = ask(1);
        let mut patient = ask(30);

        let three_seconds =
            tokio::time::timeout(Duration::from_secs(3), waiters.until_all_give_up());
        assert!(three_seconds.await.is_err());
        assert!(hasty.try_recv().unwrap().is_err());
        assert!(patient.try_recv().is_err(), "it has no answer yet");
        assert_eq!(waiters.until_all_give_up().await, Duration::from_secs(30));
    }
}
