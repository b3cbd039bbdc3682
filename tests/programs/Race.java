/** Two threads count, without a lock unless FIXED is set. Exits with 1 if an update was lost. */
public class Race extends Thread {
    static final int ROUNDS = 100_000;
    static final boolean FIXED = System.getenv("FIXED") != null;
    static int n;

    @Override
    public void run() {
        for (int round = 0; round < ROUNDS; round++) {
            if (FIXED) {
                synchronized (Race.class) {
                    n++;
                }
            } else {
                n++;
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread first = new Race(), second = new Race();
        first.start();
        second.start();
        first.join();
        second.join();
        System.exit(n == 2 * ROUNDS ? 0 : 1);
    }
}
