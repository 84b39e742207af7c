//! Worker threads that each serve a few CPUs' buffers, from those CPUs' own NUMA node.

use std::sync::mpsc::{self, Receiver, Sender};

use super::{NoThread, spawn};
use crate::host;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

/// One thread keeps up with this many busy CPUs at ten times the default rate.
const CPUS_PER_WORKER: usize = 4;
const MOST_WORKERS_PER_NODE: usize = 16;

#[derive(Debug, PartialEq, Eq)]
struct Shard {
    cpus: Vec<u32>,
    node: Vec<u32>,
}

/// Runs each job on the NUMA node that holds its data. With few CPUs it has no threads, and the caller runs the jobs.
pub struct NumaPool<J> {
    shards: Vec<Shard>,
    workers: Vec<(Sender<J>, Receiver<J>)>,
    work: fn(&mut J),
}

impl<J: Send + 'static> NumaPool<J> {
    pub fn start(name: &str, cpus: &[u32], work: fn(&mut J)) -> Result<Self, NoThread> {
        let shards = shards(cpus, &host::numa_nodes());
        let mut workers = Vec::new();
        for (index, shard) in shards.iter().enumerate().filter(|_| shards.len() > 1) {
            let ((jobs, incoming), (outgoing, results)) = (mpsc::channel(), mpsc::channel());
            let mut node = CpuSet::new();
            for &cpu in &shard.node {
                let _ = node.set(cpu as usize);
            }
            spawn(&format!("{name}-{index}"), move || {
                // A cpuset may forbid the node, and then any CPU will do.
                let _ = sched_setaffinity(Pid::from_raw(0), &node);
                for mut job in incoming {
                    work(&mut job);
                    let _ = outgoing.send(job);
                }
            })?;
            workers.push((jobs, results));
        }
        Ok(Self { shards, workers, work })
    }

    pub fn size(&self) -> usize {
        self.shards.len().max(1)
    }

    pub fn worker_of(&self, cpu: u32) -> usize {
        self.shards.iter().position(|shard| shard.cpus.contains(&cpu)).unwrap_or(0)
    }

    /// Has each worker do its job, all at once, and gives the jobs back in order.
    pub fn run(&self, jobs: Vec<J>, has_work: impl Fn(&J) -> bool) -> Vec<J> {
        let hand_out = |(index, mut job): (usize, J)| match self.workers.get(index) {
            _ if !has_work(&job) => Some(job),
            Some((sender, _)) => sender.send(job).err().map(|returned| returned.0),
            None => {
                (self.work)(&mut job);
                Some(job)
            }
        };
        let kept: Vec<_> = jobs.into_iter().enumerate().map(hand_out).collect();
        kept.into_iter()
            .enumerate()
            .map(|(index, job)| job.unwrap_or_else(|| self.workers[index].1.recv().expect("a worker has panicked")))
            .collect()
    }
}

fn shards(cpus: &[u32], nodes: &[Vec<u32>]) -> Vec<Shard> {
    let one_node = [cpus.to_vec()];
    let of_node = |node: &Vec<u32>| {
        let served: Vec<_> = cpus.iter().copied().filter(|cpu| node.contains(cpu)).collect();
        let each = served.len().div_ceil(MOST_WORKERS_PER_NODE).max(CPUS_PER_WORKER);
        served.chunks(each).map(|cpus| Shard { cpus: cpus.to_vec(), node: node.clone() }).collect::<Vec<_>>()
    };
    if nodes.is_empty() { &one_node } else { nodes }.iter().flat_map(of_node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_worker_serves_two_nodes() {
        let nodes = [vec![0, 2, 4, 6, 8], vec![1, 3]];
        let served: Vec<_> =
            shards(&[0, 1, 2, 4, 6, 8], &nodes).into_iter().map(|shard| (shard.cpus, shard.node[0])).collect();
        assert_eq!(served, [(vec![0, 2, 4, 6], 0), (vec![8], 0), (vec![1], 1)]);
    }
}
