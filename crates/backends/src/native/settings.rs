//! The contender's options, whose names and values Fathomer has already checked.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fathomer_engine::{Budget, Isa, Method, Options, Passes, Team};

use super::plans::PlanFile;
use crate::protocol::Setup;
use crate::ranks::Layout;
use crate::{Host, options};

const ALGORITHMS: [(&str, Method); 3] =
    [("direct", Method::Direct), ("im2col", Method::Im2col), ("winograd", Method::Winograd)];

pub struct Settings {
    pub engine: Options,
    /// Percent added to each step's time, to test the method of measuring.
    pub handicap: f64,
    pub plans: Option<PlanFile>,
    pub dump: Option<PathBuf>,
    /// The engine's team lacks its cuts until the model is known.
    pub layout: Layout,
}

impl Settings {
    /// Fails with the reason why this machine cannot do as asked.
    pub fn read(
        Setup { options, threads, seed, trains, rank, .. }: &Setup,
    ) -> Result<Self, String> {
        let switch =
            |name: &str, default: bool| options.get(name).map_or(default, |value| value == "on");
        let mut passes = if switch("passes", true) { Passes::ALL } else { Passes::NONE };
        passes.switches().into_iter().for_each(|(name, on)| *on = switch(name, *on));
        let isa = options.get("isa").map_or(Ok(Isa::best()), |name| {
            let found = Isa::available().into_iter().find(|isa| isa.name() == name);
            found.ok_or_else(|| format!("this processor has no {name}"))
        })?;
        let isa = if switch("vnni", true) { isa } else { isa.without_vnni() };
        let conv =
            ALGORITHMS.iter().find(|it| options.get("conv").is_some_and(|name| name == it.0));
        let conv = conv.map(|&(_, method)| method);
        if conv == Some(Method::Winograd) && !switch("winograd", true) {
            return Err("`conv=winograd` contradicts `winograd=off`; leave one out".to_owned());
        }
        passes.winograd |= conv == Some(Method::Winograd);
        let handicap = options.get("handicap").map_or(Ok(0.0), |percent| percent.parse());
        let handicap = handicap.map_err(|error| format!("handicap: {error}"))?;

        let (path, cache) =
            (|name: &str| options.get(name).map(PathBuf::from), Host::current().cache);
        let bytes = options.get("memory").map_or(Ok(None), |typed| options::size(typed))?;
        // The folder for temporary files is often memory itself.
        let folder = path("spill").or(cache.clone()).unwrap_or_else(std::env::temp_dir);
        let budget = bytes.map(|bytes| Budget { bytes, folder });
        let cached = || PlanFile::cached(&cache.filter(|_| passes.tune)?);
        let plans = path("plan").map(PlanFile::pinned).or_else(cached);
        if let Some(missing) = path("plan").filter(|plan| !passes.tune && !plan.exists()) {
            return Err(format!("there is no plan {}; make it with `tune=on`", missing.display()));
        }
        // With nowhere to keep its choices, each worker would time a plan that was never checked.
        passes.tune &= plans.is_some();
        let (index, ranks) = rank.as_ref().map_or((0, 1), |rank| (rank.index, rank.of));
        let (layout, bucket) =
            (Layout::of(options, ranks)?, options.get("bucket").map(|typed| options::size(typed)));
        let team = Team {
            replicas: layout.replicas,
            stage: index / layout.replicas,
            micro: layout.micro,
            bucket_len: bucket.transpose()?.map_or(Team::ALONE.bucket_len, |bytes| {
                bytes.unwrap_or(usize::MAX) / size_of::<f32>()
            }),
            is_stale: switch("stale", false),
            ..Team::ALONE
        };
        let engine = Options {
            threads: *threads,
            isa,
            passes,
            seed: *seed,
            conv,
            budget,
            trains: *trains,
            team,
        };
        Ok(Self { engine, handicap, plans, dump: path("dump"), layout })
    }

    /// With the passes that the step's plan has.
    pub fn in_force(&self, mut passes: Passes) -> BTreeMap<String, String> {
        let Options { threads, isa, conv, ref budget, .. } = self.engine;
        let conv = ALGORITHMS.iter().find(|it| Some(it.1) == conv).map_or("auto", |it| it.0);
        let words = [
            ("isa", isa.name()),
            ("vnni", if isa.has_vnni() { "on" } else { "off" }),
            ("conv", conv),
            ("denormals", "flush"),
            ("build", if cfg!(debug_assertions) { "debug" } else { "release" }),
        ];
        let switches =
            passes.switches().into_iter().map(|(name, on)| (name, if *on { "on" } else { "off" }));
        let numbers = [
            ("handicap", self.handicap.to_string()),
            ("threads", threads.to_string()),
            ("memory", budget.as_ref().map_or("unlimited".to_owned(), |it| it.bytes.to_string())),
        ];
        let all = switches.chain(words).map(|(name, word)| (name, word.to_owned())).chain(numbers);
        let Team { replicas, micro, bucket_len, is_stale, .. } = self.engine.team;
        let of_team = [
            (replicas > 1).then(|| ("replicas", replicas.to_string())),
            (replicas > 1).then(|| ("bucket", (bucket_len * size_of::<f32>()).to_string())),
            (!self.layout.cuts.is_empty()).then(|| ("cut", self.layout.cuts.join("+"))),
            (micro > 1).then(|| ("micro", micro.to_string())),
            is_stale.then(|| ("stale", "on".to_owned())),
        ];
        all.chain(of_team.into_iter().flatten())
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }
}
