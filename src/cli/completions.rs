//! `lagline completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::Arguments;
use super::app::App;
use crate::Result;

/// Print the script with which a shell completes commands and options
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  source <(lagline completions bash)
  lagline completions zsh > ~/.zfunc/_lagline
  lagline completions fish > ~/.config/fish/completions/lagline.fish")]
pub(super) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self, app: &App) -> Result<()> {
        // The generator would offer hidden commands too, and panic at a closed pipe.
        let (all, mut script) = (Arguments::command(), Vec::new());
        let mut shown = clap::Command::new("lagline")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments().cloned())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
        clap_complete::generate(self.shell, &mut shown, "lagline", &mut script);
        app.console.print(String::from_utf8_lossy(&script))
    }
}
