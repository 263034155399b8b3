//! Jobs of several ranks under `mpirun`, all on this host. `scripts/test-mpi` runs them.

mod checkpoints;
mod collectives;
mod failures;
mod job;
mod network;
mod training;
