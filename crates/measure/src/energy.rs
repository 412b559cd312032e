//! The energy of chosen stretches of time.

use fathomer_backends::Meters;

/// Once a reading fails, there is no total.
pub(crate) struct Energy {
    meters: Option<Meters>,
    joules: Option<f64>,
}

impl Energy {
    /// Goes on from `joules`; without them, it measures nothing.
    pub fn new(device: &str, joules: Option<f64>) -> Self {
        let meters = joules.and_then(|_| Meters::open(device));
        Self { joules: joules.filter(|_| meters.is_some()), meters }
    }

    /// Leaves out what was used since the last reading.
    pub fn skip(&mut self) {
        self.joules = self.lap().and(self.joules);
    }

    /// Adds what was used since the last reading, and gives the total.
    pub fn count(&mut self) -> Option<f64> {
        self.joules = self.lap().zip(self.joules).map(|(lap, before)| before + lap);
        self.total()
    }

    /// Some virtual machines offer meters that never move, and those give none.
    pub fn total(&self) -> Option<f64> {
        self.joules.filter(|&joules| joules > 0.0)
    }

    pub fn meters(&self) -> Vec<String> {
        self.meters.iter().filter(|_| self.joules.is_some()).flat_map(Meters::names).collect()
    }

    fn lap(&mut self) -> Option<f64> {
        self.meters.as_mut()?.lap()
    }
}
