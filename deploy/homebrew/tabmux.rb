# packaging/assemble.sh fills in each @NAME@, and the release workflow pushes the result to the tap.
class Tabmux < Formula
  desc "Lets many coding agents share one real Chrome"
  homepage "@HOME@"
  version "@VERSION@"
  license "MIT"

  on_macos do
    on_arm do
      url "@HOME@/releases/download/v@VERSION@/tabmux-aarch64-apple-darwin.tar.gz"
      sha256 "@aarch64-apple-darwin@"
    end
    on_intel do
      url "@HOME@/releases/download/v@VERSION@/tabmux-x86_64-apple-darwin.tar.gz"
      sha256 "@x86_64-apple-darwin@"
    end
  end
  on_linux do
    on_arm do
      url "@HOME@/releases/download/v@VERSION@/tabmux-aarch64-unknown-linux-musl.tar.gz"
      sha256 "@aarch64-unknown-linux-musl@"
    end
    on_intel do
      url "@HOME@/releases/download/v@VERSION@/tabmux-x86_64-unknown-linux-musl.tar.gz"
      sha256 "@x86_64-unknown-linux-musl@"
    end
  end

  def install
    bin.install "tabmux"
    generate_completions_from_executable(bin/"tabmux", "completions")
    (man1/"tabmux.1").write Utils.safe_popen_read(bin/"tabmux", "man")
  end

  test do
    ENV["TABMUX_HOME"] = testpath
    assert_match "not running", shell_output("#{bin}/tabmux status")
  end
end
