//! The check's logic, with no processes.

mod exams;
mod measures;
mod own_draws;
mod toy;
