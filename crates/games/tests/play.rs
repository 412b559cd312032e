use fathomer_games::{Catch, Player, Replay};

fn player(seed: u64) -> Player {
    Player::new(Box::new(Catch::new(seed))).unwrap()
}

/// The middle of what is lit in some rows of the newest frame.
fn middle(player: &Player, rows: std::ops::Range<usize>) -> f64 {
    let frame = player.stack().values().skip(3 * 24 * 24).enumerate();
    let lit: Vec<_> =
        frame.filter(|(at, pixel)| *pixel > 0.0 && rows.contains(&(at / 24))).collect();
    lit.iter().map(|(at, _)| (at % 24) as f64).sum::<f64>() / lit.len() as f64
}

fn share_caught(policy: impl Fn(&Player) -> usize) -> f64 {
    let mut player = player(1);
    (0..300 * 11).filter_map(|_| player.act(policy(&player), None).unwrap()).sum::<f64>() / 300.0
}

#[test]
fn following_the_ball_catches_it_and_standing_still_seldom_does() {
    let follow = |player: &Player| match middle(player, 0..22) - middle(player, 22..24) {
        ..-0.5 => 1,
        0.6.. => 2,
        _ => 0,
    };
    assert!(share_caught(follow) > 0.8, "{}", share_caught(follow));
    assert!((0.1..0.35).contains(&share_caught(|_| 0)));
}

#[test]
fn a_full_memory_gives_the_very_states_that_were_played() {
    let (mut player, mut replay, mut played) =
        (player(2), Replay::new(Catch::SIDE, 25), Vec::new());
    for step in 0..60 {
        let before = player.state().to_f64();
        let score = player.act(step % 3, Some(&mut replay)).unwrap();
        played.push((before, step % 3, score, player.state().to_f64()));
    }
    assert_eq!(replay.len(), 25);
    for (row, (before, action, score, after)) in played[35..].iter().enumerate() {
        let kept = |name: &str| replay.gather(&[row])[name].to_f64();
        assert_eq!((&kept("states"), kept("actions")), (before, vec![*action as f64]));
        assert_eq!(
            [kept("rewards"), kept("continues")],
            [[score.unwrap_or(0.0)], [f64::from(score.is_none())]]
        );
        assert!(score.is_some() || kept("next_states") == *after);
    }
}
